"""A model file with its encoder. It runs and shows its layers; a `Head` reads its answers."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from dxonnx.backends.activations import LayerReader
from dxonnx.backends.base import Backend
from dxonnx.backends.interface import read_interface
from dxonnx.backends.layers import Activations, Layer
from dxonnx.backends.network import connect
from dxonnx.backends.token_layers import layer_reader
from dxonnx.core.config import Device, ModelConfig, Task
from dxonnx.core.layout import InputSpec
from dxonnx.core.space import Space
from dxonnx.model.metadata import with_stated_size
from dxonnx.model.outputs import Output, named_output, read_outputs, rows_of_scores
from dxonnx.portable.arrays import Array, Outputs
from dxonnx.portable.encoders.base import Encoder

T = TypeVar("T")


def describe_input(file: Backend, config: ModelConfig) -> InputSpec:
    """The main input that the seeds feed. A size that only the metadata gives is filled in."""
    return with_stated_size(file, config, read_interface(file, config).inputs[0])


class Model:
    """Every batch is in the user's units. `samples` are one or more real seeds, for the checks."""

    def __init__(
        self,
        file: Backend,
        config: ModelConfig,
        name: str,
        space: Space,
        samples: Array,
        encoder: Encoder,
        device: Device,
        started: Backend,
    ) -> None:
        """`started` is the file in an open session."""
        self.file, self.config, self.name, self.space = file, config, name, space
        self.encoder, self.device = encoder, device
        self.feeding_note = ""  # why it is fed as it is, where its outputs decided that
        self._derived: dict[Callable[[Model], Any], Any] = {}
        self.network = connect(
            started, read_interface(file, config), encoder, space.probes(samples)
        )
        self.provider = started.provider
        self.warnings = self.network.warnings  # sentences about "it"; later use can add some

    def derived(self, derive: Callable[["Model"], T]) -> T:
        """What a kind of answer makes of this model, worked out once."""
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return self._derived[derive]

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def run(self, batch: Array) -> Outputs:
        """Every output of the untouched file, from one run for each input."""
        names, runs = self.network.outputs, self.encoder.singly(batch)
        return [dict(zip(names, self.network.run_untouched(each), strict=True)) for each in runs]

    @property
    def probed(self) -> Outputs:
        """What `run` gives for the probes."""
        names = self.network.outputs
        return [dict(zip(names, each, strict=True)) for each in self.network.probe_outputs]

    @cached_property
    def outputs(self) -> dict[str, Output]:
        return read_outputs(self.network)

    def outputs_before(self, names: Sequence[str]) -> set[str]:
        """The other outputs from which these ones are computed."""
        wanted = [self.outputs[name].facts.upstream for name in names if name in self.outputs]
        found = {n for n, o in self.outputs.items() if any(o.facts.origin in w for w in wanted)}
        return found - set(names)

    @cached_property
    def main_outputs(self) -> list[Output]:
        """The output that its entry names, or else those that are a row of scores each."""
        if self.config.output is not None:
            return [named_output(self.outputs, self.config.output, self.file.path)]
        return rows_of_scores(list(self.outputs.values()))

    def states_task(self, task: Task, output: Output) -> bool:
        """Whether its entry gives this `task`, and the output is the one that this describes: its
        only row of numbers, or of several the one that is named as scores."""
        rows = [each for each in self.main_outputs if not each.is_label]
        rows = [each for each in rows if each.is_named_as_scores] or rows
        return self.config.task == task and [each.name for each in rows] == [output.name]

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        ends, others = self.main_outputs, []
        if self.config.output is None:
            others = [o.name for o in self.outputs.values() if len(o.shape) > 1 or not o.is_steady]
        elif not all(output.is_steady for output in ends):
            ends = []
        return self.network.find_layers([output.name for output in ends], others)

    def activations(self, batch: Array) -> Activations:
        return self._layer_reader.activations(batch)

    def layer_outputs(self, batch: Array) -> list[Array]:
        """Each layer's whole output, as `(n, channels, positions)`."""
        return self._layer_reader.whole(list(self.encoder.singly(batch)))

    @cached_property
    def _layer_reader(self) -> LayerReader:
        return layer_reader(self.network, self.layers)


def providers_of(models: Sequence[Model]) -> str:
    """The providers that really run these models."""
    return " + ".join(dict.fromkeys(model.provider for model in models))
