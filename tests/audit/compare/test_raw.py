"""Every output is compared value by value, whatever a decoder makes of it."""

from itertools import product

import numpy as np
import onnx
import pytest
from onnxruntime import InferenceSession

import dxonnx
from dxonnx.audit.compare import runs
from dxonnx.audit.compare.calls import Calls
from dxonnx.portable.decoders.raw import Raw
from dxonnx.portable.oracles.raw import RawValues
from dxonnx.store.reader import RunFolder
from tests.builders import lines, proto, save
from tests.inputs.text import builders as text

RANDOM = np.random.default_rng(0)
W, V, GRID = (np.float32(RANDOM.normal(size=(6, width))) for width in (4, 4, 60))
ROWS = np.float32(RANDOM.normal(size=(80, 6)))
TEXTS = [*map(" ".join, product(text.SENTENCES, repeat=3))][:64]
SOFTMAX = "y = Softmax(z)"
TABLE = "s = Constant<value_ints=[-1, 12, 5]>()\n t = MatMul(x, grid)\n r = Reshape(t, s)\n"


def graph(outputs, body, noise=0.0, **more):
    """`z` and `u` are two rows of four numbers."""
    random = np.random.default_rng(1)
    weights = {"w": W, "v": V, "grid": GRID}
    weights = {k: np.float32(a + noise * random.normal(size=a.shape)) for k, a in weights.items()}
    source = f"g (float[N,6] x) => ({outputs}) {{ z = MatMul(x, w)\n u = MatMul(x, v)\n {body} }}"
    return proto(source, **weights, **more)


def one(body=SOFTMAX, **keys):
    return graph("float[N,4] y", body, **keys)


def table(last="y = Identity(r)", **keys):
    """It fits no oracle."""
    return graph("float[N,12,5] y", TABLE + last, **keys)


@pytest.fixture
def compare(tmp_path):
    def compare(*models, **keys):
        out = tmp_path / f"out{len(list(tmp_path.iterdir()))}"
        compare.said = dxonnx.compare(*models, out=out, **{"seeds": ROWS} | keys)
        compare.out = out
        return compare.said["candidates"]

    return compare


def verdicts(candidates):
    return [each["verdict"] for each in candidates]


def causes(candidate):
    return {each["kind"]: each["text"] for each in candidate["causes"]}


def test_a_lost_output_and_nan_in_an_unread_one_are_broken(compare):
    def both(last):
        return graph("float[N,4] y, float[N,4] price", f"{SOFTMAX}\n price = {last}")

    extra = graph("float[N,4] z, float[N,4] y, float[N,4] price", f"{SOFTMAX}\n price = Neg(u)")
    lost, nan, more = compare(both("Neg(u)"), one(), both("Log(u)"), extra, max_drift=9)
    assert verdicts([lost, nan, more]) == ["broken", "broken", "same"]
    assert [each["ok"] for each in (lost, nan, more)] == [False, False, True]
    assert "lacks the reference's output 'price'" in lost["reason"]
    assert "NaN or infinity in 'price'" in nan["reason"]
    assert not any("Not checked" in each for each in compare.said["warnings"])


@pytest.mark.parametrize(
    ("reference", "copy", "words"),
    [
        (SOFTMAX, "y = Identity(z)", "lacks the reference's softmax"),
        (SOFTMAX, "y = LogSoftmax(z)", "softmax"),
        (SOFTMAX, "p = Softmax(z)\n y = Mul(p, k)", "is 100 times"),
        ("y = Sigmoid(z)", "y = Identity(z)", "lacks the reference's sigmoid"),
        ("y = Sigmoid(z)", SOFTMAX, "has a softmax, where"),
        ("y = LpNormalization(z)", "y = Identity(z)", "no longer normalised"),
    ],
)
def test_another_scale_is_a_plain_cause(compare, reference, copy, words):
    (found,) = compare(one(reference), one(copy, k=np.float32(100)), max_drift=9, max_flips=1)
    assert (found["verdict"], found["ok"]) == ("differs", False)
    assert words in causes(found)["scale"]


def test_a_scale_that_the_config_states_is_close_and_not_same(compare):
    reference = {"path": one(), "output_kind": "probabilities"}
    (found,) = compare(reference, {"path": one("y = Identity(z)"), "output_kind": "logits"})
    assert (found["verdict"], found["causes"]) == ("close", [])


def test_same_needs_the_raw_values_to_agree(compare):
    def logits(last):
        return graph("float[N,4] logits", f"logits = {last}", k=np.float32(0.01))

    assert verdicts(compare(logits("Identity(z)"), logits("Add(z, k)"))) == ["close"]


@pytest.mark.parametrize("width", [1, 4])
def test_values_that_were_guessed_to_be_scores_get_no_pass_from_that(compare, width):
    def shifted(by, noise=0.0):
        weights = np.float32(W[:, :width] + noise)
        source = f"g (float[N,6] x) => (float[N,{width}] y) {{ z = MatMul(x, w)\n y = Add(z, k) }}"
        return proto(source, w=weights, k=np.float32(by))

    near, far = compare(shifted(300), shifted(300, 0.002), shifted(302))
    assert verdicts([near]) == ["close"]
    assert not far["ok"]
    assert far["drift"] == pytest.approx(2, rel=1e-3)


def test_a_regressor_operator_gives_values(compare):
    def linear(bias):
        steps = f"coefficients=[1.0, 2.0, 0.0, 0.0, 0.0, 0.0], intercepts=[{bias}]"
        body = f"y = ai.onnx.ml.LinearRegressor<{steps}>(x)"
        return proto(f"g (float[N,6] x) => (float[N,1] y) {{ {body} }}")

    (found,) = compare(linear(0.0), linear(0.5))
    assert (found["drift_unit"], found["ok"]) == ("mean absolute difference", False)
    assert found["drift"] == pytest.approx(0.5)


def test_no_verdict_depends_on_another_candidate(compare):
    def two(first, second, names=("a", "b"), order=1):
        outputs = ", ".join([f"float[N,4] {name}" for name in names][::order])
        return graph(outputs, f"{names[0]} = Softmax({first})\n {names[1]} = Softmax({second})")

    copies = two("z", "u", order=-1), two("u", "z"), two("z", "u", "pq"), table(), one()
    together = compare(two("z", "u"), *copies)
    assert dxonnx.verify(compare.out)["ok"]
    alone = [compare(two("z", "u"), each)[0] for each in copies]
    assert [(e["verdict"], e["reason"], e["causes"]) for e in together] == [
        (e["verdict"], e["reason"], e["causes"]) for e in alone
    ]
    assert verdicts(together) == ["same", "broken", "same", "broken", "broken"]
    assert "in another order" in together[0]["reason"]
    assert "changed places" in causes(together[1])["outputs swapped"]


def test_a_candidate_that_fails_on_some_inputs_is_broken_and_stops_no_other(compare):
    failing = one(
        "m = ReduceMax<keepdims=0>(x)\n g = Greater(m, k)\n i = Cast<to=7>(g)\n"
        "o = Gather(zero, i)\n s = Add(z, o)\n y = Softmax(s)",
        k=np.float32(99),
        zero=np.zeros(1, np.float32),
    )
    rows = ROWS.copy()
    rows[50, 0] = 500
    found = compare(one(), failing, one(), seeds=rows)
    assert verdicts(found) == ["broken", "same"]
    assert "fails on inputs that the reference answers" in found[0]["reason"]


def test_a_model_that_fits_no_oracle_is_judged_raw_and_verified(compare, tmp_path):
    found = compare(table(), table(), table(noise=0.003), table(noise=0.4))
    assert verdicts(found) == ["same", "close", "differs"]
    wrong = GRID + 0.4 * np.random.default_rng(1).normal(size=48 + GRID.size)[48:].reshape(6, 60)
    assert found[2]["drift"] == pytest.approx(np.abs(ROWS @ (wrong - GRID)).mean(), rel=1e-3)
    assert lines(compare.out / "natural.jsonl")
    assert "worst seeds" in (compare.out / "report.html").read_text()
    assert dxonnx.verify(compare.out)["ok"]
    mended = {found[2]["name"]: save(table(), tmp_path)}
    assert dxonnx.verify(compare.out, mended)["counts"]["fixed"] >= 4
    with pytest.raises(dxonnx.DxonnxError, match=r'kind = "distance".*dxonnx compare'):
        dxonnx.run([table(), table()], seeds=ROWS, out=tmp_path / "run")


def test_a_limit_on_flips_cannot_pass_raw_values_that_differ(compare):
    found = compare(table(), table(noise=0.003), table(noise=0.15), max_flips=0.01)
    assert [(each["verdict"], each["ok"]) for each in found] == [
        ("close", True),
        ("differs", False),
    ]


def test_a_small_column_counts_beside_large_ones(compare):
    def scaled(last, noise=0.0):
        return table("y = Mul(r, k)", k=np.float32([500, 500, 500, 500, last]), noise=noise)

    fine, dead = compare(scaled(1), scaled(1, 0.003), scaled(0))
    assert verdicts([fine, dead]) == ["close", "differs"]
    assert "column 4 of axis 2" in causes(dead)["columns"]


def test_another_shape_fails_and_another_width_of_float_is_told(compare):
    turned = graph("float[N,5,12] y", TABLE + "y = Transpose<perm=[0,2,1]>(r)")
    half = graph("float16[N,12,5] y", TABLE + "y = Cast<to=10>(r)")
    whole = graph("int64[N,12,5] y", TABLE + "y = Cast<to=7>(r)")
    found = compare(table(), turned, half, whole)
    assert [each["ok"] for each in found] == [False, True, False]
    assert "[1, 5, 12]" in causes(found[0])["shape"]
    assert found[1]["verdict"] == "close" and "float16" in found[1]["reason"]
    assert "int64" in causes(found[2])["type"]


@pytest.mark.parametrize(
    ("port", "body"),
    [
        ("int64[N,12] e", "e = ArgMax<axis=2, keepdims=0>(r)"),
        ("string[N,12] e", "i = ArgMax<axis=2, keepdims=0>(r)\n e = Cast<to=8>(i)"),
        ("seq(float[N,1,5]) e", "e = SplitToSequence<axis=1>(r)"),
        (
            "seq(map(int64, float)) e",
            "c = Constant<value_ints=[0]>()\n p = Gather<axis=1>(r, c)\n f = Flatten(p)\n"
            "e = ai.onnx.ml.ZipMap<classlabels_int64s=[0, 1, 2, 3, 4]>(f)",
        ),
        ("float[M] e", "k = Constant<value_float=1.0>()\n g = Greater(t, k)\n"
         "c = Constant<value_ints=[-1]>()\n b = Reshape(g, c)\n e = Compress(t, b)"),
    ],
)  # fmt: skip
def test_outputs_of_any_type_and_size_are_compared(compare, port, body):
    def model(flip="Identity", noise=0.0):
        steps = TABLE.replace("t = MatMul(x, grid)", f"h = {flip}(x)\n t = MatMul(h, grid)")
        return graph(f"float[N,4] y, {port}", f"{SOFTMAX}\n {steps} {body}", noise)

    twin, near, wrong = compare(model(), model(), model(noise=0.001), model("Neg"))
    assert verdicts([twin, near]) == ["same", "close"]
    assert (wrong["head"], wrong["ok"]) == ("e", False)
    assert dxonnx.verify(compare.out)["ok"]


def test_a_ranked_list_may_come_in_another_order():
    decoder, entries = Raw("y", entry=2), np.array([[0.9, 10], [0.8, 300], [0.8, 50]])
    first, turned, moved = (
        decoder.decode(decoder.rows([each])) for each in (entries, entries[[0, 2, 1]], entries + 20)
    )
    by_place = np.average([0, 125, 125], weights=np.array([1, 2, 3]) ** -2.0)
    assert RawValues(1).drift(first, turned) == pytest.approx(by_place / 10)
    assert RawValues(1).drift(first, moved) == pytest.approx(20)


def test_a_tagger_is_compared_token_by_token(compare, tmp_path):
    text.save_tokenizer(tmp_path)
    models = [text.encoder(tmp_path, noise=n, name=f"{n}.onnx") for n in (0.0, 0.001, 1.0)]
    seeds = text.save_lines(tmp_path, TEXTS)
    near, far = compare(models, seeds=seeds, settings={"oracle": {"kind": "raw"}})
    assert verdicts([near, far]) == ["close", "differs"]
    assert "tokens" in far["figures"][0]["text"]


def test_token_vectors_count_beside_their_pooled_embedding(compare, tmp_path):
    """Only the first token is pooled, and it is the same in every text."""
    models = [text.encoder(tmp_path, name=f"{name}.onnx") for name in "ab"]
    spoiled = onnx.load(models[1])
    table = onnx.numpy_helper.to_array(spoiled.graph.initializer[0]).copy()
    table[4:] *= -1
    spoiled.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(spoiled, models[1])
    entries = [{"path": each, "pooling": "cls"} for each in models]
    (found,) = compare(entries, seeds=text.save_lines(tmp_path, TEXTS))
    assert (found["head"], found["verdict"]) == ("last_hidden_state, raw", "differs")
    assert found["heads"][0]["drift"] == 0


def test_each_model_runs_once_for_all_its_heads(compare, monkeypatch):
    def three(noise):
        body = f"a = Softmax(z)\n b = Softmax(u)\n {TABLE}"
        return graph("float[N,4] a, float[N,4] b, float[N,12,5] r", body, noise)

    fed, run = [], InferenceSession.run

    def counting(session, names, feeds):
        fed.extend(feeds["x"] if len(feeds["x"]) == 1 else ())
        return run(session, names, feeds)

    monkeypatch.setattr(InferenceSession, "run", counting)
    monkeypatch.setattr(Calls, "run", lambda *_: None)
    monkeypatch.setattr("dxonnx.audit.compare.cost._SHARE", 0)  # timing repeats one input
    (found,) = compare(three(0), three(0.003))
    inputs = len(ROWS) * len(found["conditions"])
    assert len(found["heads"]) == 3
    assert 2 * inputs <= len(fed) < 2.2 * inputs


def test_batches_stand_in_only_while_they_give_what_single_runs_give(compare, monkeypatch):
    mixed = one("m = ReduceMean<axes=[0]>(z)\n d = Sub(z, m)\n y = Softmax(d)")
    singly = compare(one(), one(noise=0.01), mixed)
    monkeypatch.setattr(runs, "_SINGLE_INPUTS", 0)
    batched = compare(one(), one(noise=0.01), mixed)
    assert verdicts(batched) == verdicts(singly) == ["close", "broken"]
    assert [e["drift"] for e in batched] == pytest.approx([e["drift"] for e in singly], rel=1e-4)


def test_a_run_opens_with_the_outputs_that_it_does_not_search(tmp_path):
    def both(last):
        return graph("float[N,4] y, float[N,4] price", f"{SOFTMAX}\n price = {last}(u)")

    search = {"strategy": "random", "effort": 0.1, "amplify": False}
    for reference, verdict in ((None, "close"), ("a", "differs")):
        models = [{"path": both("Relu"), "name": "a"}, both("Abs")]
        settings = {"search": search | {"reference": reference}}
        dxonnx.run(models, seeds=ROWS, out=tmp_path / verdict, settings=settings)
        (pair,) = RunFolder(tmp_path / verdict).manifest.comparison.pairs
        assert pair.verdict == verdict
