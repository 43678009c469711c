"""The `ai.onnx.ml` operators that scikit-learn's differentiable pipelines use."""

import math
from itertools import accumulate, combinations

import torch
from torch import Tensor
from torch.nn import functional as F

from dxonnx.backends.onnx.gradients.torch_view.ops.arithmetic import (
    STRAIGHT_THROUGH,
    straight_through,
)
from dxonnx.backends.onnx.gradients.torch_view.ops.normalisation import divide_by_norm
from dxonnx.backends.onnx.gradients.torch_view.registry import Kernel, Node, operator

_TRANSFORMS: dict[str, Kernel] = {
    "NONE": lambda scores: scores,
    "LOGISTIC": torch.sigmoid,
    "SOFTMAX": lambda scores: scores.softmax(-1),
}


def _post_transform(node: Node) -> Kernel:
    name = node.attr("post_transform", "NONE")
    if name not in _TRANSFORMS:
        raise NotImplementedError(f"the transform {name}")
    return _TRANSFORMS[name]


def _rows(x: Tensor) -> Tensor:
    return torch.atleast_2d(x).float()


@operator("ai.onnx.ml.Scaler")
def scaler(node: Node) -> Kernel:
    offset, scale = node.tensor("offset", [0.0]), node.tensor("scale", [1.0])
    return lambda x: ((x - offset) * scale).float()


@operator("ai.onnx.ml.Normalizer")
def normalizer(node: Node) -> Kernel:
    if node.attr("norm", "MAX") == "MAX":
        return lambda x: divide_by_norm(x, x.amax(-1, keepdim=True)).float()
    p = 1 if node.attr("norm") == "L1" else 2
    return lambda x: divide_by_norm(x.float(), torch.linalg.vector_norm(x.float(), p, -1, True))


@operator("ai.onnx.ml.Binarizer", note=STRAIGHT_THROUGH)
def binarizer(node: Node) -> Kernel:
    threshold = node.attr("threshold", 0.0)
    return lambda x: straight_through((x > threshold).to(x.dtype), x)


@operator("ai.onnx.ml.Imputer")
def imputer(node: Node) -> Kernel:
    kind = "float" if node.attr("imputed_value_floats") else "int64"
    fill, missing = node.tensor(f"imputed_value_{kind}s"), node.attr(f"replaced_value_{kind}", 0)
    if math.isnan(missing):
        return lambda x: torch.where(x.isnan(), fill, x)
    return lambda x: torch.where(x == missing, fill.to(x.dtype), x)


@operator("ai.onnx.ml.ArrayFeatureExtractor")
def array_feature_extractor(node: Node) -> Kernel:
    return lambda x, indices: torch.atleast_2d(x).index_select(-1, indices.flatten())


@operator("ai.onnx.ml.FeatureVectorizer")
def feature_vectorizer(node: Node) -> Kernel:
    widths = node.attr("inputdimensions")

    def run(*tensors: Tensor) -> Tensor:
        pairs = zip((_rows(x).flatten(1) for x in tensors), widths, strict=True)
        return torch.cat([F.pad(x, (0, width - x.shape[1])) for x, width in pairs], 1)

    return run


@operator("ai.onnx.ml.OneHotEncoder", note="numbers only; no gradient reaches these columns")
def one_hot_encoder(node: Node) -> Kernel:
    if not node.attr("cats_int64s"):
        raise NotImplementedError("string values")
    categories = torch.tensor(node.attr("cats_int64s"), device=node.device)
    return lambda x: (x.long()[..., None] == categories).float()


def _labels(node: Node) -> Tensor:
    """Labels that are strings cannot be outputs of the view, so their indices stand in."""
    labels = node.attr("classlabels_ints") or range(len(node.attr("classlabels_strings", "01")))
    return torch.tensor(list(labels), device=node.device)


@operator("ai.onnx.ml.LinearRegressor")
def linear_regressor(node: Node) -> Kernel:
    targets, transform = node.attr("targets", 1), _post_transform(node)
    weight = node.tensor("coefficients").reshape(targets, -1)
    bias = node.tensor("intercepts", [0.0] * targets)
    if targets == 1:  # onnxruntime transforms only several scores
        transform = _TRANSFORMS["NONE"]
    return lambda x: transform(F.linear(_rows(x), weight, bias))


@operator("ai.onnx.ml.LinearClassifier")
def linear_classifier(node: Node) -> Kernel:
    bias, labels, transform = node.tensor("intercepts"), _labels(node), _post_transform(node)
    weight = node.tensor("coefficients").reshape(len(bias), -1)

    def run(x: Tensor) -> tuple[Tensor, Tensor]:
        scores = F.linear(_rows(x), weight, bias)
        if len(bias) > 1:
            return labels[scores.argmax(1)], transform(scores)
        # Two classes may share one score, and onnxruntime then makes up the other.
        both = scores.sigmoid() if transform is torch.sigmoid else scores
        return labels[(scores[:, 0] > 0).long()], torch.cat([1 - both, both], 1)

    return run


def _support_kernel(node: Node, count: int) -> Kernel:
    """From rows to their kernel with each of `count` support vectors."""
    vectors, kind = node.tensor("support_vectors").reshape(count, -1), node.attr("kernel_type")
    gamma, offset, degree = node.attr("kernel_params", (0.0, 0.0, 0.0))

    def run(x: Tensor) -> Tensor:
        if kind == "RBF":  # in double precision, since the three terms nearly cancel
            a, b = x.double(), vectors.double()
            distances = a.square().sum(1, keepdim=True) - 2 * a @ b.T + b.square().sum(1)
            return torch.exp(-gamma * distances).float()
        products = x @ vectors.T
        if kind == "POLY":
            return (gamma * products + offset) ** degree
        return torch.tanh(gamma * products + offset) if kind == "SIGMOID" else products

    return run


@operator("ai.onnx.ml.SVMRegressor")
def svm_regressor(node: Node) -> Kernel:
    if node.attr("one_class"):
        raise NotImplementedError("one class")
    count, weight, rho = node.attr("n_supports"), node.tensor("coefficients"), node.tensor("rho")
    features = _support_kernel(node, count) if count else _TRANSFORMS["NONE"]
    return lambda x: features(_rows(x)) @ weight[:, None] + rho


@operator("ai.onnx.ml.SVMClassifier", note="without probabilities")
def svm_classifier(node: Node) -> Kernel:
    counts = node.attr("vectors_per_class")
    if node.attr("prob_a") or not counts or node.attr("post_transform", "NONE") != "NONE":
        raise NotImplementedError("probabilities" if counts else "no support vectors")
    features, labels, rho = _support_kernel(node, sum(counts)), _labels(node), node.tensor("rho")
    # One score for each pair of classes, from the support vectors of those two.
    coefficients = node.tensor("coefficients").reshape(len(counts) - 1, -1)
    own = [slice(end - count, end) for end, count in zip(accumulate(counts), counts, strict=True)]
    pairs = list(combinations(range(len(counts)), 2))
    weight = coefficients.new_zeros(len(pairs), sum(counts))
    for row, (i, j) in enumerate(pairs):
        weight[row, own[i]] = coefficients[j - 1, own[i]]
        weight[row, own[j]] = coefficients[i, own[j]]
    first, second = torch.tensor(pairs, device=node.device).unbind(1)
    classes = torch.arange(len(counts), device=node.device)

    def run(x: Tensor) -> tuple[Tensor, Tensor]:
        scores = F.linear(features(_rows(x)), weight, rho)
        votes = (torch.where(scores > 0, first, second)[..., None] == classes).sum(1)
        both = torch.cat([-scores, scores], 1) if len(pairs) == 1 else scores
        return labels[votes.argmax(1)], both

    return run
