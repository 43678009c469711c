"""A graph for each differentiable converter: its text, the input's shape, and other arguments."""

import numpy as np

from tests.backends.onnx.conversion.graphs import floats, integers, positive

IMAGE, STEPS, TABLE = (2, 4, 7, 6), (5, 2, 3), (3, 4)
MS, ML = "com.microsoft", "ai.onnx.ml"


def case(body, shape=IMAGE, **arguments):
    return {"body": body, "shape": shape, **arguments}


def listed(*shape):
    return str([round(float(value), 3) for value in floats(*shape).flatten()])


def recurrent(op_type, gates, attributes="", directions=1, rest="", outputs="y, h"):
    return case(
        f"{outputs} = {op_type} <hidden_size=4 {attributes}> (x, w, r, b {rest})",
        STEPS,
        outputs=outputs,
        w=floats(directions, 4 * gates, 3) / 2,
        r=floats(directions, 4 * gates, 4) / 2,
        b=floats(directions, 8 * gates),
        lengths=np.int32([5, 3]),
        h0=floats(directions, 2, 4),
        p=floats(directions, 12),
    )


def resize(attributes, scales=(1, 1, 1.5, 0.7)):
    return case(f'y = Resize <{attributes}> (x, "", s)', s=np.float32(scales))


def normalised(op_type, attributes="", opset=21):
    return case(f"y = {op_type} {attributes} (x, s, b)", opset=opset, s=positive(4), b=floats(4))


BOTH_WAYS = ', direction="bidirectional"'
FILTERS = {"w": floats(3, 4, 2, 3), "b": floats(3)}
STATISTICS = {"s": positive(4), "t": floats(4), "m": floats(4) / 2, "v": positive(4) * 2}
SUPPORT = f"support_vectors={listed(5, 4)}, kernel_params=[0.3, 0.5, 2.0]"

SMOOTH = {
    **{
        name: case(f"y = {name} (x)")
        for name in (
            *("Asinh", "Cosh", "Sinh", "Gelu", "HardSigmoid", "Mish", "Selu", "ThresholdedRelu"),
            *("Softmax", "LogSoftmax", "Flatten", "Transpose", "Trilu", "Dropout", "Shrink"),
            *("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", "LpNormalization"),
            *("MeanVarianceNormalization", f"{MS}.Gelu", f"{MS}.QuickGelu"),
        )
    },
    **{
        name: case(f"y = {name} (x, c)", c=positive(7, 6))
        for name in ("Add", "Sub", "Mul", "Div", "Min", "Max", "Sum", "Mean", "PRelu")
    },
    **{
        f"Reduce{name}": case(f"y = Reduce{name} <keepdims=0> (x, axes)", axes=[1, -1])
        for name in ("L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Sum", "SumSquare")
    },
    "ReduceProd, axes as attribute": case("y = ReduceProd <axes=[1]> (x)", opset=11),
    "Sqrt and Pow": case("a = Pow (x, two) b = Add (a, two) y = Sqrt (b)", two=2.0),
    "Swish": case("y = Swish <alpha=0.5> (x)", opset=24),
    "BiasGelu": case(f"y = {MS}.BiasGelu (x, b)", b=floats(6)),
    "FastGelu": case(f"y = {MS}.FastGelu (x, b)", b=floats(6)),
    "Softmax at opset 11": case("y = Softmax <axis=2> (x)", opset=11),
    "Clip with one bound": case('y = Clip (x, "", top)', top=0.5),
    "Clip at opset 7": case("y = Clip <min=0.0, max=6.0> (x)", opset=7),
    "Cast": case("a = Cast <to=11> (x) y = CastLike (a, x)"),
    "CumSum": case("y = CumSum <exclusive=1, reverse=1> (x, axis)", axis=2),
    "Reshape with allowzero": case("y = Reshape <allowzero=1> (x, s)", s=[2, -1]),
    "Reshape that copies a size": case("y = Reshape (x, s)", s=[0, -1, 6]),
    "Squeeze at opset 11": case(
        "a = Unsqueeze <axes=[-1, 1]> (x) y = Squeeze <axes=[1]> (a)", opset=11
    ),
    "Expand and Tile": case("a = Expand (x, s) y = Tile (a, s)", TABLE, s=[2, 1, 1]),
    "uneven Split": case("a, y, z = Split <axis=2, num_outputs=3> (x)", outputs="y, z, a"),
    "DepthToSpace": case(
        'a = DepthToSpace <blocksize=2, mode="CRD"> (x) y = SpaceToDepth <blocksize=2> (a)'
    ),
    "Pad at opset 7": case("y = Pad <pads=[0,1,2,0,0,0,-1,3], value=2.0> (x)", opset=7),
    "reflecting Pad": case('y = Pad <mode="reflect"> (x, p, "", a)', p=[2, 0, 1, 3], a=[2, 3]),
    "Slice at opset 9": case("y = Slice <starts=[1, -3], ends=[9, -1], axes=[1, 3]> (x)", opset=9),
    "backward Slice": case("y = Slice (x, a, b, c, d)", a=[-2], b=[-99], c=[2], d=[-2]),
    "Gather": case("y = Gather <axis=-2> (x, i)", i=[[0, -1], [3, 3]]),
    "Gather of one index": case("y = Gather <axis=1> (x, i)", i=-1),
    "GatherElements": case("y = GatherElements <axis=1> (x, i)", TABLE, i=[[0], [-1], [2]]),
    "GatherND": case("y = GatherND <batch_dims=1> (x, i)", i=[[[0, 1]], [[3, -2]]]),
    "ScatterND": case("y = ScatterND (x, i, u)", TABLE, i=[[0, 1], [-1, 2]], u=floats(2)),
    "ScatterElements": case(
        'y = ScatterElements <reduction="add"> (x, i, u)', TABLE, i=[[0, 2, 1, 1]], u=floats(1, 4)
    ),
    "TopK": case("y, i = TopK (x, k)", outputs="y, i", k=[2]),
    "ReverseSequence": case("y = ReverseSequence (x, n)", STEPS, n=[4, 2]),
    "sequences": case(
        "s = SplitToSequence <axis=1, keepdims=0> (x) a = SequenceAt (s, i)"
        " t = SequenceInsert (s, a) y = ConcatFromSequence <axis=-1, new_axis=1> (t)",
        i=-2,
    ),
    "Gemm": case(
        "y = Gemm <alpha=0.5, beta=2.0, transA=1, transB=1> (x, w, b)",
        TABLE,
        w=floats(5, 3),
        b=floats(5),
    ),
    "FusedGemm": case(
        f'y = {MS}.FusedGemm <activation="LeakyRelu", activation_alpha=0.2> (x, w, b)',
        TABLE,
        w=floats(4, 5),
        b=floats(5),
    ),
    "FusedMatMul": case(f"y = {MS}.FusedMatMul <alpha=0.5, transB=1> (x, w)", w=floats(3, 6)),
    "MatMulNBits": case(
        f"y = {MS}.MatMulNBits <K=24, N=3, bits=4, block_size=16> (x, w, s, z)",
        (2, 24),
        w=integers(np.uint8, 3, 2, 8),
        s=positive(6) / 8,
        z=integers(np.uint8, 3),
    ),
    "Conv with SAME_UPPER": case(
        'y = Conv <auto_pad="SAME_UPPER", strides=[2, 2]> (x, w, b)', **FILTERS
    ),
    "Conv with SAME_LOWER": case('y = Conv <auto_pad="SAME_LOWER"> (x, w, b)', **FILTERS),
    "Conv with computed weights": case("v = Neg (w) y = Conv (x, v)", **FILTERS),
    "grouped 1-D Conv": case(
        "y = Conv <group=2, dilations=[2], pads=[1, 2]> (x, w)", STEPS, w=floats(4, 1, 2)
    ),
    "FusedConv": case(
        f'y = {MS}.FusedConv <activation="Clip", activation_params=[-1.0, 2.0]> (x, w, b)',
        **FILTERS,
    ),
    "Conv with a scale and a shift": case(
        "a = Conv (x, w) c = Mul (g, a) d = Add (c, h) y = BatchNormalization (d, s, t, m, v)",
        w=floats(4, 4, 3, 3) / 4,
        g=floats(1, 4, 1, 1),
        h=floats(4, 1, 1),
        **STATISTICS,
    ),
    "Conv with a scale along its width": case(
        "a = Conv (x, w) y = Mul (a, g)", w=floats(4, 4, 3, 3), g=floats(4)
    ),
    **{
        f"ConvTranspose with {attribute}": case(
            f"y = ConvTranspose <strides=[2, 2], {attribute}> (x, w, b)",
            w=floats(4, 3, 3, 3),
            b=floats(3),
        )
        for attribute in (
            "output_shape=[14, 12]",
            'auto_pad="SAME_UPPER"',
            "pads=[1, 0, 1, 2], output_padding=[1, 1]",
        )
    },
    **{
        f"{op_type} with {attribute}": case(
            f"y = {op_type} <kernel_shape=[3, 2], strides=[2, 2], {attribute}> (x)"
        )
        for op_type in ("MaxPool", "AveragePool", "LpPool")
        for attribute in (
            'auto_pad="SAME_UPPER"',
            "pads=[1, 1, 1, 1]",
            "pads=[1, 0, 0, 1], ceil_mode=1",
            "dilations=[2, 1]",
        )
    },
    "AveragePool that counts padding": case(
        "y = AveragePool <kernel_shape=[3, 3], strides=[2, 2], pads=[1, 0, 0, 0], ceil_mode=1,"
        " count_include_pad=1> (x)"
    ),
    "MaxUnpool": case(
        "p, i = MaxPool <kernel_shape=[2, 2], strides=[2, 2]> (x)"
        " y = MaxUnpool <kernel_shape=[2, 2], strides=[2, 2]> (p, i)",
        (2, 2, 4, 6),
    ),
    "BatchNormalization at opset 7": case(
        "y = BatchNormalization <spatial=1> (x, s, t, m, v)", opset=7, **STATISTICS
    ),
    "InstanceNormalization": normalised("InstanceNormalization"),
    "GroupNormalization": normalised("GroupNormalization", "<num_groups=2>"),
    "LayerNormalization": case("y = LayerNormalization (x, s, b)", s=positive(6), b=floats(6)),
    "RMSNormalization": case("y = RMSNormalization (x, s)", opset=23, s=positive(6)),
    **{
        name: case(
            f'y, "", "", z = {MS}.{name} (x, k, s, b)',
            STEPS,
            outputs="y, z",
            k=floats(1, 2, 3),
            s=positive(3),
            b=floats(3),
        )
        for name in ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
    },
    "LRN": case("y = LRN <size=3, alpha=0.5> (x)"),
    "PRelu with a slope as long as the channels": case(
        "y = PRelu (x, s)", (2, 4, 3, 4), s=floats(4)
    ),
    **{
        f"{mode} Resize, {coordinates}": resize(
            f'mode="{mode}", coordinate_transformation_mode="{coordinates}"'
        )
        for mode in ("nearest", "linear", "cubic")
        for coordinates in ("asymmetric", "half_pixel", "align_corners", "pytorch_half_pixel")
    },
    "antialiased Resize": resize('mode="linear", antialias=1, exclude_outside=1', (1, 1, 0.6, 0.5)),
    "Resize at opset 10": case("y = Resize (x, s)", opset=10, s=[1, 1, 1.5, 0.7]),
    "Upsample at opset 7": case(
        'y = Upsample <mode="linear", scales=[1.0, 1.0, 2.0, 3.0]> (x)', opset=7
    ),
    "Resize to computed sizes": case(
        's = Shape (x) t = Mul (s, k) y = Resize <mode="linear"> (x, "", "", t)', k=[1, 1, 2, 2]
    ),
    "GridSample": case("y = GridSample (x, g)", g=floats(2, 3, 3, 2) / 2),
    "RNN": recurrent("RNN", 1, ', direction="reverse", activations=["Softsign"]'),
    "GRU": recurrent("GRU", 3, BOTH_WAYS, 2, ", lengths, h0"),
    "GRU that resets last": recurrent("GRU", 3, ", linear_before_reset=1"),
    "LSTM": recurrent("LSTM", 4, BOTH_WAYS, 2, ", lengths, h0, h0", "y, h, c"),
    "LSTM with peepholes": recurrent("LSTM", 4, "", 1, ', "", "", h0, p', "y, h, c"),
    "LSTM with coupled, clipped gates": recurrent("LSTM", 4, ", input_forget=1, clip=0.8"),
    "LSTM with Keras's old activations": recurrent(
        "LSTM",
        4,
        ', activations=["HardSigmoid", "Tanh", "Tanh"], activation_alpha=[0.2],'
        " activation_beta=[0.5]",
    ),
    "Attention": case("y = Attention (x, k, k)", opset=23, k=floats(2, 2, 5, 6)),
    "causal Attention": case(
        "y = Attention <is_causal=1, q_num_heads=2, kv_num_heads=2> (x, x, x)", (2, 5, 8), opset=23
    ),
    "fused Attention": case(
        f"y = {MS}.Attention <num_heads=2> (x, w, b, m)",
        (2, 5, 8),
        w=floats(8, 24) / 3,
        b=floats(24),
        m=np.int32([5, 3]),
    ),
    "MultiHeadAttention": case(
        f"y = {MS}.MultiHeadAttention <num_heads=2, unidirectional=1> (x, x, x, b, m)",
        (2, 3, 8),
        b=floats(24),
        m=np.int32([[1, 1, 1], [1, 1, 0]]),
    ),
    "RotaryEmbedding": case(
        "y = RotaryEmbedding <interleaved=1> (x, c, s)",
        opset=23,
        c=floats(2, 7, 3),
        s=positive(2, 7, 3),
    ),
    "fused RotaryEmbedding": case(
        f"y = {MS}.RotaryEmbedding (x, p, c, s)", (2, 3, 8), p=[1], c=floats(5, 2), s=positive(5, 2)
    ),
    "Scaler": case(f"y = {ML}.Scaler <offset={listed(4)}, scale={listed(2, 2)}> (x)", TABLE),
    **{
        f"Normalizer {norm}": case(f'y = {ML}.Normalizer <norm="{norm}"> (x)', (3, 9))
        for norm in ("L1", "L2", "MAX")
    },
    "Imputer": case(
        f"a = Mul (x, k) y = {ML}.Imputer <imputed_value_floats={listed(4)},"
        " replaced_value_float=0.0> (a)",
        TABLE,
        k=[1.0, 0.0, 1.0, 1.0],
    ),
    "ArrayFeatureExtractor": case(f"y = {ML}.ArrayFeatureExtractor (x, i)", TABLE, i=[3, 0]),
    "FeatureVectorizer": case(f"y = {ML}.FeatureVectorizer <inputdimensions=[4, 4]> (x, x)", TABLE),
    "LinearRegressor": case(
        f"y = {ML}.LinearRegressor <coefficients={listed(8)}, intercepts={listed(2)},"
        " targets=2> (x)",
        TABLE,
    ),
    **{
        f"LinearClassifier, {scores} scores, {transform}": case(
            f"label, y = {ML}.LinearClassifier <coefficients={listed(scores, 4)},"
            f' intercepts={listed(scores)}, post_transform="{transform}",'
            f" classlabels_ints={[3, 5, 7][: max(scores, 2)]}> (x)",
            TABLE,
            outputs="y, label",
        )
        for scores in (1, 3)
        for transform in ("NONE", "LOGISTIC", "SOFTMAX")
    },
    **{
        f"SVMRegressor {kernel}": case(
            f'y = {ML}.SVMRegressor <kernel_type="{kernel}", {SUPPORT}, n_supports=5,'
            f" coefficients={listed(5)}, rho=[0.1]> (x)",
            TABLE,
        )
        for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID")
    },
    **{
        f"SVMClassifier, {len(counts)} classes": case(
            f'label, y = {ML}.SVMClassifier <kernel_type="RBF", {SUPPORT}, rho={listed(pairs)},'
            f" vectors_per_class={counts}, coefficients={listed(len(counts) - 1, 5)},"
            f" classlabels_ints={[3, 5, 7][: len(counts)]}> (x)",
            TABLE,
            outputs="y, label",
        )
        for counts, pairs in (([2, 3], 1), ([2, 1, 2], 3))
    },
}
