"""Write the noisy model: a loop that runs the graph on one noisy copy at a time, and counts."""

from pathlib import Path
from typing import Any, cast

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, version_converter
from onnx.compose import add_prefix_graph

from dxonnx.audit.certificates.noise import with_gaussian
from dxonnx.audit.certificates.voting import Voter
from dxonnx.backends.onnx.backend import onnx_file
from dxonnx.backends.onnx.graph.weights import external_bytes
from dxonnx.backends.registry import open_model
from dxonnx.core.destinations import staged
from dxonnx.core.errors import ModelError
from dxonnx.core.version import __version__
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.model import Model
from dxonnx.portable.decoders.classes import Classes
from dxonnx.portable.encoders.affine import Affine
from dxonnx.portable.oracles.argmax import Argmax
from dxonnx.store.certificates import Certification
from dxonnx.tools.certify import nodes
from dxonnx.tools.certify.nodes import Nodes

VOTES = "votes"  # the output: for each input, the share of the copies that gave each class
_INNER = "model/"  # ahead of every name in the original graph
_LEAST_OPSET, _LEAST_IR = 11, 7
_MOST_OPSET = 21  # onnxruntime has no random operator of a later one
_MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for our own nodes
_CHECKED = 8  # noisy inputs on which the written graph must read the class as dxonnx does


def export_noisy(ensemble: Ensemble, voter: Voter, settings: Certification, path: Path) -> None:
    """It takes a batch of what the original takes, as floats."""
    model, decoder = ensemble.models[0], cast(Classes, ensemble.heads[0].decoder)
    onnx_file(model.file, "--export")
    if type(model.encoder) is not Affine:
        raise _refusal(model, "it takes its columns as separate inputs")
    if model.file.cost > _MOST_BYTES:
        raise _refusal(model, "it is over 2 GB")
    if obstacle := nodes.obstacle(decoder):
        raise _refusal(model, obstacle)
    with staged(path) as file:
        file.write_bytes(_noisy(ensemble, 0.0, 1).SerializeToString())
        _check(ensemble, voter, settings.sigma, file)
        file.write_bytes(_noisy(ensemble, settings.sigma, settings.samples).SerializeToString())


def _check(ensemble: Ensemble, voter: Voter, sigma: float, file: Path) -> None:
    """The same graph with no noise of its own must vote as the original does."""
    model = ensemble.models[0]
    seeds = np.resize(model.network.samples, (_CHECKED, *model.space.shape))
    inputs = with_gaussian(seeds, sigma, np.random.default_rng(0))
    steps = model.encoder.steps
    fed = Affine(steps | {"dtype": np.dtype(_real(model)).name})(inputs)[steps["input"]]
    try:
        written = open_model(file).started(model.config, "cpu")
        (votes,) = written.run({steps["input"]: fed}, [VOTES])
    except ModelError as error:
        cause = str(error).removeprefix(f"{file}: ").rstrip(".")
        raise _refusal(model, f"its graph does not run inside a loop ({cause})") from None
    if not np.array_equal(votes, voter.classes(inputs)[:, None] == np.arange(votes.shape[1])):
        raise _refusal(model, "its graph gives other classes inside a loop")


def _noisy(ensemble: Ensemble, sigma: float, samples: int) -> onnx.ModelProto:
    model, width = ensemble.models[0], ensemble.heads[0].decoder.width
    proto, name, add = _whole(model), model.encoder.steps["input"], Nodes("count/")
    batch = add("Gather", add("Shape", name), np.int64(0))
    body = _one_vote(ensemble, proto.graph, sigma, samples)
    classes = add("Loop", add("Mul", batch, np.int64(samples)), np.True_, body=body)
    votes = add("Equal", add.reshaped(classes, -1, samples, 1), np.arange(width, dtype=np.int64))
    counts = add("MatMul", np.ones((1, samples), np.float32), add.cast(votes, np.float32))
    add("Div", add.reshaped(counts, -1, width), np.float32(samples))
    add.nodes[-1].output[0] = VOTES
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(_real(model)))
    given = helper.make_tensor_value_info(name, kind, ["batch", *model.encoder.steps["shape"]])
    result = helper.make_tensor_value_info(VOTES, TensorProto.FLOAT, ["batch", width])
    proto.graph.CopyFrom(helper.make_graph(add.nodes, "noisy", [given], [result]))
    proto.ir_version = max(proto.ir_version, _LEAST_IR)
    proto.producer_name, proto.producer_version = "dxonnx", __version__
    facts = {"sigma": repr(sigma), "samples": str(samples), "sha256": model.file.fingerprint}
    kept = {entry.key: entry.value for entry in proto.metadata_props}
    helper.set_model_props(proto, kept | {f"dxonnx.{key}": fact for key, fact in facts.items()})
    return proto


def _one_vote(
    ensemble: Ensemble, graph: onnx.GraphProto, sigma: float, samples: int
) -> onnx.GraphProto:
    """The loop's body. Like `Voter`, it gives the graph one copy, so no batch can bear on it."""
    model, decoder = ensemble.models[0], cast(Classes, ensemble.heads[0].decoder)
    steps, real, before, after = model.encoder.steps, _real(model), Nodes("in/"), Nodes("out/")
    name, feed = steps["input"], model.network.feed(model.network.probes[0])
    clean = before("Gather", name, before("Div", "loop/turn", np.int64(samples)))
    noise = before.cast(nodes.encoded_noise(before, sigma, model.space.shape, steps), real)
    noisy = before("Expand", before("Add", clean, noise), np.array(feed[name].shape, np.int64))
    nodes.converted(before, noisy, real, feed[name].dtype)
    before.nodes[-1].output[0] = _INNER + name
    is_double = any(port.dtype == np.float64 for port in model.file.outputs)
    sign = cast(Argmax, ensemble.oracle).sign
    chosen = nodes.class_of(after, decoder, sign, _INNER, np.float64 if is_double else np.float32)
    inner, value = add_prefix_graph(graph, _INNER), helper.make_tensor_value_info
    held = [numpy_helper.from_array(v, _INNER + key) for key, v in feed.items() if key != name]
    weights = [each for each in inner.initializer if each.name.removeprefix(_INNER) not in feed]
    going_on = after("Identity", "loop/going")
    return helper.make_graph(
        [*before.nodes, *inner.node, *after.nodes],
        "vote",
        [value("loop/turn", TensorProto.INT64, []), value("loop/going", TensorProto.BOOL, [])],
        [value(going_on, TensorProto.BOOL, []), value(chosen, TensorProto.INT64, [])],
        [*weights, *held],
        sparse_initializer=inner.sparse_initializer,
    )


def _whole(model: Model) -> onnx.ModelProto:
    """With its weights inside, and in an opset that has all that we add."""
    proto = onnx_file(model.file, "--export").proto()
    for tensor in proto.graph.initializer:
        if tensor.external_data:
            tensor.raw_data = external_bytes(tensor)
            del tensor.external_data[:]
            tensor.ClearField("data_location")
    versions = [each.version for each in proto.opset_import if each.domain in ("", "ai.onnx")]
    if not versions:
        proto.opset_import.append(helper.make_opsetid("", _LEAST_OPSET))
    elif (opset := int(np.clip(versions[0], _LEAST_OPSET, _MOST_OPSET))) != versions[0]:
        try:
            return version_converter.convert_version(proto, opset)
        except (RuntimeError, version_converter.ConvertError, onnx.shape_inference.InferenceError):
            needed = f"the noise needs an opset from {_LEAST_OPSET} to {_MOST_OPSET}"
            raise _refusal(model, f"{needed}, and it does not convert from {versions[0]}") from None
    return proto


def _real(model: Model) -> Any:
    """The type of the export's input. A coarser one would round it before the noise."""
    return np.float64 if model.encoder.steps["dtype"] == "float64" else np.float32


def _refusal(model: Model, reason: str) -> ModelError:
    return ModelError(
        f"{model.file.path}: cannot be written as a noisy model: {reason}. It can be certified "
        "without --export"
    )
