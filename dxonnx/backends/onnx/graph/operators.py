"""Families of operators, by what they mean for layers, batching and precision."""


def _family(names: str) -> frozenset[str]:
    return frozenset(names.split())


# These read a tensor's shape, so their results do not depend on its values.
SHAPE_READERS = _family("Shape Size")
RESHAPES = _family("Reshape Flatten Squeeze Unsqueeze Identity")
REARRANGEMENTS = RESHAPES | {"Transpose"}
CONVERSIONS = _family("Cast CastLike Dropout Identity QuantizeLinear DequantizeLinear")

ACTIVATIONS = _family(
    "Atan BiasGelu Celu Clip Elu Erf FastGelu Gelu HardSigmoid HardSwish LeakyRelu Max Mish PRelu "
    "QLinearLeakyRelu QLinearSigmoid QuickGelu Relu Selu Shrink Sigmoid Sign Sin Softplus "
    "Softsign Swish Tanh ThresholdedRelu"
)
BROADCASTING = _family(
    "Add And BiasGelu Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or "
    "Pow PRelu QLinearAdd QLinearMul Sub Sum Where Xor"
)
UNARY = (ACTIVATIONS - BROADCASTING) | _family(
    "Abs Cast Ceil Cos Dropout Exp Floor Log Neg Not Reciprocal Round Sqrt"
)
ADDITIONS = _family("Add QLinearAdd Sum")
NORMALISATIONS = _family(
    "BatchNormalization GroupNormalization InstanceNormalization LayerNormalization "
    "RMSNormalization"
)

CONVOLUTIONS = _family("Conv ConvInteger ConvTranspose DeformConv FusedConv QLinearConv")
_BLOCK_PRODUCTS = _family(
    "MatMulBlockQuantizedFp4Weight MatMulBlockQuantizedFp8Weight MatMulBnb4 MatMulFpQ4 MatMulNBits"
)
MATRIX_PRODUCTS = _BLOCK_PRODUCTS | _family(
    "DynamicQuantizeMatMul Einsum FusedGemm FusedMatMul Gemm MatMul MatMulInteger "
    "MatMulIntegerToFloat QGemm QLinearMatMul"
)
LINEAR_MODELS = _family("LinearClassifier LinearRegressor")
RECURRENT = _family("DynamicQuantizeLSTM GRU LSTM RNN")
WEIGHTED = CONVOLUTIONS | MATRIX_PRODUCTS | LINEAR_MODELS | RECURRENT
POOLS = _family(
    "AveragePool GlobalAveragePool GlobalLpPool GlobalMaxPool LpPool MaxPool QLinearAveragePool "
    "QLinearGlobalAveragePool"
)

COMPARISONS = _family("Equal Greater GreaterOrEqual Less LessOrEqual")
# The size of their results depends on the values that they are given.
SELECTIONS = _family("Compress NonMaxSuppression NonZero Unique")

# Where an operator's inputs hold the scale of its quantised output. The zero point comes next.
OUTPUT_SCALE = {
    "QuantizeLinear": 1,
    "QLinearConv": 6,
    "QLinearMatMul": 6,
    "QLinearAdd": 6,
    "QLinearMul": 6,
    "QGemm": 7,
    "QLinearConcat": 0,
    "QLinearAveragePool": 3,
    "QLinearGlobalAveragePool": 3,
    "QLinearLeakyRelu": 3,
    "QLinearSigmoid": 3,
    "QLinearSoftmax": 3,
}

# These take one scale from the whole batch, so each row's result depends on the others.
DYNAMIC_QUANTISERS = _family("DynamicQuantizeLinear DynamicQuantizeLSTM DynamicQuantizeMatMul")
# A last-bit difference ahead of one of these can become a whole step behind it.
ROUNDING = DYNAMIC_QUANTISERS | frozenset(OUTPUT_SCALE) | _family("Ceil Floor Round Sign")
# These hold weights that are quantised in blocks.
BLOCK_QUANTISED = _BLOCK_PRODUCTS | _family(
    "GatherBlockQuantized MatMulNBitsMlp MatMulNBitsQLoRA MatMulNBitsQkv QMoE"
)
# A file with one of these is quantised, even if its activations are floats throughout.
DEQUANTISING = BLOCK_QUANTISED | {"DequantizeLinear"}

NOT_TENSORS = _family(
    "Optional SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SequenceMap "
    "SplitToSequence ZipMap"
)
