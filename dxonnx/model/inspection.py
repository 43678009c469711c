"""An account of one model file that needs no seeds."""

import math
from dataclasses import dataclass, field, replace

import onnx

from dxonnx.config import ModelConfig
from dxonnx.errors import ConfigError, ModelError
from dxonnx.graph import ModelFile, open_model
from dxonnx.graph.interface import declared_shape, real_inputs
from dxonnx.inputs import InputSpace
from dxonnx.model.model import Model, describe_input
from dxonnx.model.outputs import NoOracleError, SeveralOutputsError
from dxonnx.model.synthetic import noise, plausible_spaces


@dataclass(frozen=True)
class Port:
    """An input or output as the graph declares it."""

    name: str
    type: str
    shape: tuple[int | None, ...] | None  # None within it is a dynamic axis


@dataclass(frozen=True)
class LayerSummary:
    name: str
    neurons: int
    tensor: str


@dataclass(frozen=True)
class Inspection:
    name: str
    path: str
    sha256: str
    producer: str
    opsets: dict[str, int]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]

    # The rest comes from running the model.
    input: str | None = None  # the one that seeds feed
    layout: str | None = None
    has_batch_axis: bool | None = None
    precision: str | None = None
    output: str | None = None  # the one that is examined
    output_kind: str | None = None
    output_size: int | None = None  # numbers per input; for a label, classes
    no_oracle_reason: str | None = None
    layers: tuple[LayerSummary, ...] = ()
    neurons: int = 0
    batches: bool = False
    batching: str = "loop"  # in onnxruntime: native, rewritten or loop
    no_batching_reason: str | None = None
    gradient: bool = False
    gradient_batching: str | None = None  # in torch: the same, or vmap
    parity: float | None = None
    no_gradient_reason: str | None = None
    unsupported_operators: tuple[str, ...] = ()
    warnings: list[str] = field(default_factory=list)


def inspect_model(config: ModelConfig, name: str) -> Inspection:
    """Runs a model on noise, on the CPU unless its entry names a provider, and describes it."""
    file = open_model(config.path)
    declared = _declared(file, name)
    config = _with_one_input(config, file, declared.warnings)
    failures = []
    spec = describe_input(file, config)
    for space in plausible_spaces(config, spec):
        try:
            return _examined(declared, file, config, space)
        except ModelError as error:
            failures.append(error)
    is_open = not spec.shape or None in spec.shape[1:]
    if is_open and "cannot run it" in str(failures[0]):
        raise ModelError(
            f"{failures[0]} The graph leaves its input's size open, and the usual sizes were "
            "tried. For an image model, give the size as `resize` in a config file."
        )
    raise failures[0]


def _declared(file: ModelFile, name: str) -> Inspection:
    model = file.proto()
    used = {node.domain for node in model.graph.node} | {"", "ai.onnx"}
    return Inspection(
        name=name,
        path=str(file.path),
        sha256=file.sha256,
        producer=f"{model.producer_name} {model.producer_version}".strip(),
        opsets={o.domain or "ai.onnx": o.version for o in model.opset_import if o.domain in used},
        inputs=tuple(map(_port, real_inputs(model.graph))),
        outputs=tuple(map(_port, model.graph.output)),
    )


def _port(value: onnx.ValueInfoProto) -> Port:
    tensor = value.type.tensor_type
    if not tensor.elem_type:
        is_zipmap = value.type.sequence_type.elem_type.HasField("map_type")
        kind = (value.type.WhichOneof("value") or "unknown").removesuffix("_type")
        return Port(str(value.name), "map" if is_zipmap else kind, None)
    names = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()}
    names |= {onnx.TensorProto.FLOAT: "float32", onnx.TensorProto.DOUBLE: "float64"}
    shape = declared_shape(value) if tensor.HasField("shape") else None
    return Port(str(value.name), names.get(tensor.elem_type, "unknown"), shape)


def _with_one_input(config: ModelConfig, file: ModelFile, warnings: list[str]) -> ModelConfig:
    """An audit needs to be told about extra inputs. Here a guess will do, if it is owned up to."""
    free = [v for v in real_inputs(file.proto().graph) if v.name not in config.fixed_inputs]
    if len(free) < 2:
        return config
    largest = max(free, key=lambda v: math.prod(side or 16 for side in declared_shape(v)[1:]))
    chosen = config.input or largest.name
    held = {value.name: 1 for value in free if value.name != chosen}
    warnings.append(
        f"It has several inputs. Here {chosen!r} was fed, with {', '.join(map(repr, held))} held "
        "at 1; an audit needs `input` and `fixed_inputs` in the config."
    )
    return config.model_copy(update={"input": chosen, "fixed_inputs": config.fixed_inputs | held})


def _examined(
    found: Inspection, file: ModelFile, config: ModelConfig, space: InputSpace
) -> Inspection:
    def load(output: str | None, classifier: bool) -> Model:
        entry = config.model_copy(update={"output": output})
        device = config.provider or "cpu"
        samples = noise(space)
        return Model(file, entry, found.name, space, samples, device=device, classifier=classifier)

    try:
        model = load(config.output, classifier=True)
    except SeveralOutputsError as error:
        found = replace(found, warnings=[*found.warnings, _without_path(error, file)])
        model = load(error.first, classifier=True)
    except NoOracleError as error:
        found = replace(found, no_oracle_reason=_without_path(error, file))
        try:
            model = load(config.output or found.outputs[0].name, classifier=False)
        except (ModelError, ConfigError):
            return replace(found, no_gradient_reason="it has no output of a fixed size")
    gradient = model.gradient
    return replace(
        found,
        input=describe_input(file, config).name,
        layout=model.preprocess.layout,
        has_batch_axis=model.preprocess.batched,
        precision=model.precision,
        output=model.head.output,
        output_kind=None if found.no_oracle_reason else model.head.kind,
        output_size=model.head.columns,
        layers=tuple(LayerSummary(layer.name, layer.size, layer.tensor) for layer in model.layers),
        neurons=sum(layer.size for layer in model.layers),
        batches=model.batching != "loop",
        batching=model.batching,
        no_batching_reason=model.no_batching_reason,
        gradient=gradient is not None,
        gradient_batching=gradient.batching if gradient else None,
        parity=gradient.parity if gradient else None,
        no_gradient_reason=model.no_gradient_reason,
        unsupported_operators=model.unsupported_operators,
        warnings=found.warnings + model.warnings,
    )


def _without_path(error: Exception, file: ModelFile) -> str:
    return "It " + str(error).removeprefix(f"{file.path}: ")
