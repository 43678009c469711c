import numpy as np
import pytest

import dxonnx
from tests.backends.source.conftest import verdict
from tests.builders import session


@pytest.mark.parametrize(
    "arrange",
    [
        lambda images: images,
        lambda images: images.reshape(-1, 64),
        lambda images: images[:, None].astype(np.float32),
        lambda images: (images[:, None] / 255).astype(np.float32),
    ],
)
def test_a_function_gets_the_seeds_as_the_user_has_them(exported, seeds, arrange):
    given, seen = arrange(np.load(seeds)), []
    opened = session(exported)

    def predict(batch):
        seen.append(batch)
        pixels = batch.reshape(-1, 1, 8, 8).astype(np.float32)
        return opened.run(None, {"x": pixels / np.float32(255 if given.max() > 1 else 1)})

    assert verdict(dxonnx.compare(predict, exported, seeds=given, out="out")) == "same"
    assert {each.dtype for each in seen} == {given.dtype}
    assert any(np.array_equal(each, given[5:6]) for each in seen)


def test_functions_take_tables_and_texts():
    rows = np.random.default_rng(0).normal(size=(20, 3))
    scores = [lambda x, k=k: [[v[0] * k, v[1], v[2]] for v in x] for k in (1, 1, -1)]
    result = dxonnx.compare(scores, seeds=rows, out="table")
    assert [each["ok"] for each in result["candidates"]] == [True, False]
    counts = [
        lambda texts, c=c: np.array([[t.count(c), t.count("e"), 1.5] for t in texts]) for c in "aao"
    ]
    texts = [f"{'a banana ' * (n % 3)}tree {'too good ' * (n % 4)}{n}" for n in range(12)]
    result = dxonnx.compare(counts, seeds=texts, out="text")
    assert [each["ok"] for each in result["candidates"]] == [True, False]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: None, "holds no tensor"),
        (lambda x: np.zeros(3), "a row for each seed"),
        (lambda x: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_function_that_fails_is_named_with_the_cause(exported, seeds, function, cause):
    with pytest.raises(dxonnx.DxonnxError, match=rf"models\[1\].*{cause}"):
        dxonnx.compare(exported, function, seeds=seeds, out="out")
