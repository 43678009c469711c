"""The one object through which the rest of the package uses a model."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from dxonnx.backends import resolve_device
from dxonnx.config import Device, ModelConfig
from dxonnx.errors import ModelError
from dxonnx.graph import ModelFile
from dxonnx.graph.interface import read_interface
from dxonnx.graph.layers import Layer, find_layers
from dxonnx.graph.query import Precision
from dxonnx.inputs import Array, InputSpace, InputSpec, Preprocess
from dxonnx.model.activations import Activations, LayerReader
from dxonnx.model.metadata import stated_size, with_stated_size
from dxonnx.model.network import Batching, Network
from dxonnx.model.outputs import find_head, recorded_head
from dxonnx.model.probes import probe_inputs
from dxonnx.model.scores import Scorer

if TYPE_CHECKING:
    from dxonnx.model.gradient import Gradient

_VERDICT_VALUES = 2**18  # preprocessed at a time


def describe_input(file: ModelFile, config: ModelConfig) -> InputSpec:
    """The input that the seeds feed. A size that only the metadata gives is filled in."""
    return with_stated_size(file, config, read_interface(file, config).spec)


class Model:
    """A vendor's file with its preprocessing. Every batch is in the user's units.

    `samples` are one or more real seeds, for the checks. With `classifier=False` the scores are
    the output's own values, flattened. With `by_label=False` the scores decide even where the
    graph gives a label too. `recorded` is the head that a run recorded for this file.
    """

    def __init__(
        self,
        file: ModelFile,
        config: ModelConfig,
        name: str,
        space: InputSpace,
        samples: Array,
        *,
        device: Device,
        classifier: bool,
        by_label: bool = True,
        recorded: dict[str, Any] | None = None,
    ) -> None:
        self.file, self.config, self.name, self.space = file, config, name, space
        self.warnings: list[str] = []  # sentences about "it"; layers and the gradient can add some
        self._device = device
        interface = read_interface(file, config)
        # A run whose heads have no names was made before metadata was read, and fed no such size.
        reads_metadata = recorded is None or "names" in recorded
        size = stated_size(file, config, interface.spec) if reads_metadata else None
        if size and space.kind == "image" and space.shape[:2] != size:
            self.config = config = config.model_copy(update={"resize": size})
            self.warnings.append(
                f"Its metadata asks for {size[0]}x{size[1]} images, so the seeds are resized for "
                "it. `resize` in its [[models]] entry gives another size."
            )
        self.preprocess = Preprocess.build(config, interface.spec, space)
        self._network = Network(
            file,
            interface,
            self.preprocess(probe_inputs(space, samples)),
            self.preprocess.batched,
            resolve_device(config.provider or device).name,
            config.optimization,
            config.exact_int8,
        )
        self.warnings += self._network.warnings
        self._network.warnings = self.warnings
        self.provider = self._network.untouched.provider
        self.is_read_as_recorded = recorded is not None
        self.head, self._ending = (
            find_head(self._network, config, classifier, by_label, self.warnings)
            if recorded is None
            else recorded_head(self._network, recorded)
        )
        self.width = self.head.width
        self._scorer = Scorer(self._network, self.head, self._ending)
        if not self._scorer.is_repeatable():
            self.warnings.append(
                "Its output changes between identical calls (dropout or noise left in the graph?), "
                "so its findings may not reproduce."
            )
        elif self._scorer.overflows():
            self.warnings.append(
                "Its int8 sums overflow on this CPU, which lacks VNNI, so its findings may hold "
                "only on such CPUs. For the results that others give, set exact_int8 = true in "
                "its [[models]] entry."
            )

    def map_classes(self, class_map: tuple[int, ...]) -> None:
        """Puts the classes in another order. Call it before asking for the gradient."""
        self.head = replace(self.head, class_map=class_map)

    def verdict(self, batch: Array) -> Array:
        """`(n, width)` scores from the untouched file, one input per call."""
        size = max(1, _VERDICT_VALUES // self.space.size)
        parts = (batch[start : start + size] for start in range(0, len(batch), size))
        rows = [self._scorer.one_by_one(self.preprocess(part)) for part in parts]
        return self.head.decode(np.concatenate(rows)) if rows else np.empty((0, self.width))

    def scores(self, batch: Array) -> Array:
        """What `verdict` gives, up to rounding, by the fastest route."""
        if not len(batch) or self._scorer.is_large:
            return self.verdict(batch)
        return self.head.decode(self._scorer.runner(batch, self.preprocess))

    @property
    def batching(self) -> Batching:
        """How a batch can be run."""
        return self._scorer.runner.batching

    @property
    def no_batching_reason(self) -> str | None:
        return next(iter(self._scorer.obstacles), None) if self.batching == "loop" else None

    @property
    def precision(self) -> Precision:
        return self._network.precision

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        return find_layers(self._network.graph(), self._network.shapes, self._ending)

    def activations(self, batch: Array) -> Activations:
        return self._layer_reader.activations(batch, self.preprocess)

    def layer_outputs(self, batch: Array) -> list[Array]:
        """Each layer's whole output, as `(n, channels, positions)`."""
        return self._layer_reader.whole(self.preprocess(batch))

    @property
    def gradient(self) -> "Gradient | None":
        """The torch view, if there is one that matches onnxruntime. First use imports torch."""
        return self._differentiation[0]

    @property
    def no_gradient_reason(self) -> str | None:
        return self._differentiation[1]

    @property
    def unsupported_operators(self) -> tuple[str, ...]:
        return self._differentiation[2]

    @cached_property
    def _layer_reader(self) -> LayerReader:
        return LayerReader(self._network, self.layers)

    @cached_property
    def _differentiation(self) -> tuple["Gradient | None", str | None, tuple[str, ...]]:
        if self._network.opaque:
            return None, self._network.opaque, ()
        from dxonnx.model.gradient import NoGradientError, differentiate

        try:
            gradient = differentiate(
                self._network, self.head, self._ending, self.layers, self.preprocess, self._device
            )
        except NoGradientError as error:
            return None, str(error), error.unsupported
        except ModelError as error:
            cause = self._network.known_fault(error) or error
            return None, f"it could not be checked: {cause}", ()
        except Exception as error:  # verdicts need no gradient
            return None, f"preparing its graph for torch failed ({error!r})", ()
        self.warnings += gradient.warnings
        return gradient, None, ()
