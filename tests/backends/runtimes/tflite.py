"""Small TFLite files, written with LiteRT's own schema, and their ONNX twins."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from tests.builders import SIDE, proto, save

CHANNELS, FILTERS, CLASSES = 3, 6, 4
_TYPES = {"float32": 0, "int32": 2, "int8": 9}
_FLAT = SIDE * SIDE * FILTERS


def weights(seed=0):
    random = np.random.default_rng(seed)
    drawn = {
        "kernel": random.normal(0, 0.6, (FILTERS, 1, 1, CHANNELS)),
        "bias": random.normal(0, 0.1, FILTERS),
        "a": random.normal(0, 0.3, (CLASSES, _FLAT)),
        "b": random.normal(0, 0.3, (CLASSES, _FLAT)),
    }
    for name in "ab":  # so that no class always wins
        rows = drawn[name].reshape(CLASSES, -1, FILTERS)
        drawn[name] = (rows - rows.mean(1, keepdims=True)).reshape(CLASSES, -1)
    return {name: values.astype(np.float32) for name, values in drawn.items()}


class Builder:
    def __init__(self):
        self.model, self.graph = schema.ModelT(), schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.graph.tensors, self.graph.operators = [], []

    def tensor(self, name, shape, dtype="float32", scaled=None, data=None):
        tensor = schema.TensorT()
        tensor.name, tensor.type, tensor.shape = name, _TYPES[dtype], [abs(n) for n in shape]
        if data is None:
            tensor.shapeSignature = list(shape)
        else:
            self.model.buffers.append(buffer := schema.BufferT())
            data = np.round(data / scaled[0]) if scaled else data
            buffer.data = np.frombuffer(np.asarray(data, dtype).tobytes(), np.uint8)
            tensor.buffer = len(self.model.buffers) - 1
        if scaled:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = [scaled[0]], [scaled[1]]
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def operator(self, name, inputs, output, options=None, **fields):
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, name)
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs, operator.outputs = inputs, [output]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = getattr(schema, f"{options}T")()
            vars(operator.builtinOptions).update(fields)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return output

    def write(self, path, inputs, outputs, names=None):
        self.graph.inputs, self.graph.outputs = inputs, outputs
        if names:
            self.model.signatureDefs = [signature := schema.SignatureDefT()]
            maps = [schema.TensorMapT() for _ in names]
            for entry, name, index in zip(maps, names, inputs + outputs, strict=True):
                entry.name, entry.tensorIndex = name, index
            signature.signatureKey = "serving_default"
            signature.inputs, signature.outputs = maps[: len(inputs)], maps[len(inputs) :]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path


def tflite(path, heads="a", last="SOFTMAX", int8=False, seed=0, names=None):
    """A convolution on NHWC pixels in 0..1. Its heads are two dense layers, a and b, or m."""
    built, given = Builder(), weights(seed)
    dtype = "int8" if int8 else "float32"

    def varying(name, shape, *scaled):
        return built.tensor(name, (-1, *shape), dtype, scaled if int8 else None)

    def constant(name, values, scale, wide=False):
        kind = "int32" if int8 and wide else dtype
        return built.tensor(name, values.shape, kind, (scale, 0) if int8 else None, values)

    pixels = varying("pixels", (SIDE, SIDE, CHANNELS), 1 / 255, -128)
    step = abs(given["kernel"]).max() / 127
    kernel, bias = constant("k", given["kernel"], step), constant("c", given["bias"], step / 255, 1)
    features = varying("features", (SIDE, SIDE, FILTERS), 3 / 255, -128)
    fields = {"strideH": 1, "strideW": 1, "fusedActivationFunction": 1}
    built.operator("CONV_2D", [pixels, kernel, bias], features, "Conv2DOptions", **fields)
    outputs = []
    for at, head in enumerate(heads):
        if head == "m":
            outputs.append(features)
            continue
        dense = constant(head, given[head], abs(given[head]).max() / 127)
        output = varying(f"logits:{at}", (CLASSES,), 16 / 255, 0)
        built.operator("FULLY_CONNECTED", [features, dense, -1], output, "FullyConnectedOptions")
        if last:
            options = {"options": "SoftmaxOptions", "beta": 1.0} if last == "SOFTMAX" else {}
            squashed = varying(f"Identity:{at}", (CLASSES,), 1 / 256, -128)
            output = built.operator(last, [output], squashed, **options)
        outputs.append(output)
    return built.write(path, [pixels], outputs, names)


def onnx_twin(path, heads="a", last="Softmax", seed=0):
    """The same network in NCHW, with its outputs named as its heads."""
    given, shapes = weights(seed), {"m": f"N, {FILTERS}, {SIDE}, {SIDE}"}
    outputs = ", ".join(f"float[{shapes.get(h, f'N, {CLASSES}')}] {h}" for h in heads)
    dense = [head for head in heads if head != "m"]
    ends = "".join(f"z{h} = MatMul(flat, w{h})\n{h} = {last or 'Identity'}(z{h})\n" for h in dense)
    text = f"""twin (float[N, {CHANNELS}, {SIDE}, {SIDE}] image) => ({outputs}) {{
        sums = Conv(image, kernel, bias)
        m = Relu(sums)
        moved = Transpose<perm = [0, 2, 3, 1]>(m)
        flat = Flatten(moved)
        {ends} }}"""
    stored = {f"w{head}": given[head].T.copy() for head in dense}
    stored |= {"kernel": given["kernel"].transpose(0, 3, 1, 2).copy(), "bias": given["bias"]}
    return save(proto(text, **stored), path.parent, path.name)


def in_litert(path, rows):
    """The first output for each row of real values, as a plain script gets it."""
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    (fed,), given = interpreter.get_input_details(), interpreter.get_output_details()[0]
    results = []
    for row in rows:
        scale, zero_point = fed["quantization"]
        row = np.clip(np.round(row / scale + zero_point), -128, 127) if scale else row
        interpreter.set_tensor(fed["index"], row[None].astype(fed["dtype"]))
        interpreter.invoke()
        scale, zero_point = given["quantization"]
        result = interpreter.get_tensor(given["index"])[0].astype(float)
        results.append((result - zero_point) * scale if scale else result)
    return np.array(results)
