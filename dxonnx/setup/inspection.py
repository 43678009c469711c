"""An account of one model file that needs no seeds."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from dxonnx.backends import base
from dxonnx.backends.base import Backend
from dxonnx.backends.interface import read_interface
from dxonnx.backends.registry import SOURCE, open_model, runtime_of
from dxonnx.core.config import Config, ModelConfig
from dxonnx.core.errors import ConfigError, DxonnxError, ModelError, SeedError
from dxonnx.core.space import Space
from dxonnx.inputs.text.space import TextSpace
from dxonnx.kinds.registry import kind_named
from dxonnx.model.head import Head
from dxonnx.model.model import Model, describe_input
from dxonnx.model.outputs import NoOracleError
from dxonnx.model.text_files import takes_text, tokenizer_path
from dxonnx.portable.arrays import Array
from dxonnx.setup.adoption import HOW_TO_DECLARE
from dxonnx.setup.assembly import assemble
from dxonnx.setup.feeding import settle
from dxonnx.setup.loading import load_model
from dxonnx.setup.synthetic import (
    free_inputs,
    noise,
    plausible_spaces,
    plausible_table,
    with_one_input,
)


@dataclass(frozen=True)
class Port:
    """An input or output as the model declares it."""

    name: str
    type: str
    shape: tuple[int | None, ...] | None  # None within it is a dynamic axis


@dataclass(frozen=True)
class LayerSummary:
    name: str
    neurons: int
    tensor: str


@dataclass(frozen=True)
class Setting:
    """A key of the model's entry, and the file that it came from."""

    key: str
    value: Any
    source: str


@dataclass(frozen=True)
class Inspection:
    name: str
    path: str
    sha256: str
    producer: str
    opsets: dict[str, int]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    settings: tuple[Setting, ...] = ()

    # The rest comes from running the model.
    input: str | None = None  # the one that seeds feed
    layout: str | None = None
    tokenizer: str | None = None  # the file through which it reads text
    has_batch_axis: bool | None = None
    precision: str | None = None
    output: str | None = None  # the one that is examined
    output_kind: str | None = None
    output_size: int | None = None  # numbers per input; for a label or boxes, classes
    family: str | None = None  # of a detector, as `detector` names it
    description: str | None = None  # of masks, a picture or an object's parts, in words
    oracles: dict[str, str] = field(default_factory=dict)  # by head, as `run` chooses them
    oracle_notes: tuple[str, ...] = ()  # on those choices, and on outputs that are left out
    no_oracle_reason: str | None = None
    layers: tuple[LayerSummary, ...] = ()
    neurons: int = 0
    batches: bool = False
    batching: str = "loop"  # in its runtime: native, rewritten or loop
    no_batching_reason: str | None = None
    gradient: bool | None = False  # None: it was not built, and each operator has a converter
    gradient_batching: str | None = None  # in torch: the same, or vmap
    parity: float | None = None
    no_gradient_reason: str | None = None
    unsupported_operators: tuple[str, ...] = ()
    warnings: list[str] = field(default_factory=list)


def inspect_model(config: ModelConfig, name: str, *, quick: bool = False) -> Inspection:
    """Runs a model on noise, on the CPU unless its entry names a provider, and describes it.

    If `quick`, a gradient that nothing in the graph speaks against is not built.
    """
    file = open_model(config)
    if not file.inputs and runtime_of(config) == SOURCE:
        notes = [f"It was not run. {HOW_TO_DECLARE}"]
        return replace(_declared(file, name), no_gradient_reason="it was not run", warnings=notes)
    if file.inputs:  # one that has none can still be described
        config = settle(Config(models=(config,)), [file]).models[0]
    started = file.started(config, config.device or "cpu")  # once, for all guesses at its inputs
    examined = partial(_examined, started=started, quick=quick)
    declared = replace(_declared(file, name), settings=_settings(config))
    failures: list[DxonnxError] = []
    takes_strings = any(port.takes_sentences for port in file.inputs)
    if takes_strings or (
        tokenizer_path(config) and takes_text(config, describe_input(file, config))
    ):
        try:
            return examined(declared, file, config, TextSpace(), TextSpace().blank()[None])
        except (ModelError, ConfigError) as error:
            return _not_run(declared, file, config, error)
    if len(free_inputs(config, file)) > 1 and config.input is None:
        with suppress(ModelError, ConfigError, SeedError):  # then one input is fed, as below
            if table := plausible_table(read_interface(file, config).inputs):
                found = examined(declared, file, config, table, noise(table))
                return replace(found, input=", ".join(table.columns))
    for value in (1, 0) if len(free_inputs(config, file)) > 1 else (1,):
        found = replace(declared, warnings=[])
        entry = with_one_input(config, file, value, found.warnings)
        try:
            spaces = list(plausible_spaces(entry, describe_input(file, entry)))
        except DxonnxError as error:
            failures.append(error)
            continue
        for space in spaces:
            try:
                return examined(found, file, entry, space, noise(space))
            except (ModelError, SeedError) as error:
                failures.append(error)
    return _not_run(declared, file, config, failures[0])


def _settings(config: ModelConfig) -> tuple[Setting, ...]:
    keys = config.model_dump(
        mode="json", exclude_defaults=True, exclude={"path", "name", "sources"}
    )
    sources = config.sources or {}
    return tuple(Setting(k, value, sources.get(k, "the config file")) for k, value in keys.items())


def _not_run(
    declared: Inspection, file: Backend, config: ModelConfig, failure: DxonnxError
) -> Inspection:
    """What the file declares, where the fault may lie with our stand-ins for its inputs."""
    cause = str(failure).removeprefix(f"{file.path}: ").rstrip(".")
    if isinstance(failure, base.RejectedError) or (
        isinstance(failure, ConfigError) and (config.input or config.fixed_inputs)
    ):
        raise failure
    warning = f"It was not run: {cause}."
    if isinstance(failure, base.RunError):
        shapes = [port.shape for port in declared.inputs]
        is_open = any(shape is None or None in (shape[1:] or shape) for shape in shapes)
        if not is_open and len(free_inputs(config, file)) == 1:
            raise failure
        warning += (
            " Its inputs were guessed. In a config file, give an image's size as `resize`, and "
            "the values of other inputs as `fixed_inputs`."
        )
    return replace(declared, no_gradient_reason="it was not run", warnings=[warning])


def _declared(file: Backend, name: str) -> Inspection:
    return Inspection(
        name=name,
        path=str(file.path),
        sha256=file.fingerprint,
        producer=file.producer,
        opsets=dict(file.opsets),
        inputs=tuple(map(_port, file.inputs)),
        outputs=tuple(map(_port, file.outputs)),
    )


def _port(port: base.Port) -> Port:
    return Port(str(port.name), port.type or str(port.dtype), port.shape)


def _examined(
    found: Inspection,
    file: Backend,
    config: ModelConfig,
    space: Space,
    samples: Array,
    *,
    started: Backend,
    quick: bool,
) -> Inspection:
    device = config.device or "cpu"
    model = load_model(file, config, found.name, space, samples, device=device, started=started)
    found = replace(
        found,
        input=describe_input(file, config).name,
        layout=model.encoder.steps.get("layout"),
        tokenizer=model.encoder.steps.get("tokenizer"),
        has_batch_axis=model.encoder.batched,
        precision=model.network.precision,
        layers=tuple(LayerSummary(layer.name, layer.size, layer.tensor) for layer in model.layers),
        neurons=sum(layer.size for layer in model.layers),
    )
    notes: list[str] = []
    try:
        ensembles = assemble(Config(), [model], notes)
        oracles = {each.heads[0].decoder.outputs[0]: str(each.rule.kind) for each in ensembles}
        head = ensembles[0].heads[0]
    except NoOracleError as error:
        found, oracles = replace(found, no_oracle_reason=_without_path(error, file)), {}
        try:
            head = _head(model, config.output or found.outputs[0].name, "distance")
        except (ModelError, ConfigError, KeyError):
            reason = "it has no output of a fixed size"
            return replace(
                found, no_gradient_reason=reason, warnings=found.warnings + model.warnings
            )
    if _is_wrong_in_a_batch(head):
        model.warn(
            "It declares an open batch, but in one the file itself fails or gives other answers "
            "than for single inputs. Call it on one input at a time, or export it again."
        )
    fields = head.decoder.to_json()
    found = replace(
        found,
        output=head.decoder.outputs[0],
        output_kind=fields.get("kind", head.decoder.answer) if oracles else None,
        output_size=fields.get("classes", fields.get("columns")) or None,
        family=fields.get("family"),
        description=head.decoder.description or None,
        oracles=oracles,
        oracle_notes=tuple(notes),
        batches=head.batching != "loop",
        batching=head.batching,
        no_batching_reason=head.no_batching_reason,
    )
    if quick and model.network.has_every_converter:
        return replace(found, gradient=None, warnings=found.warnings + model.warnings)
    gradient = head.gradient
    return replace(
        found,
        gradient=gradient is not None,
        gradient_batching=gradient.batching if gradient else None,
        parity=gradient.parity if gradient else None,
        no_gradient_reason=head.no_gradient_reason,
        unsupported_operators=head.unsupported_operators,
        warnings=found.warnings + model.warnings,
    )


def _is_wrong_in_a_batch(head: Head) -> bool:
    """Whether a batch was tried in the graph as it is, and failed the check. A detector's list may
    fail merely because it does not say whose each box is."""
    if head.batching == "native" or head.decoder.answer == "boxes":
        return False
    return head.model.network.takes_batches


def _head(model: Model, name: str, kind: str) -> Head:
    return Head(model, kind_named(kind).recogniser.decoder(model, name, kind))


def _without_path(error: Exception, file: Backend) -> str:
    return "It " + str(error).removeprefix(f"{file.path}: ")
