"""Faults that show only in a batch, at another size, with padding, twice, or in a stream."""

import json

import numpy as np
import pytest
from onnxruntime.quantization import quantize_dynamic

import dxonnx
from tests.builders import cli, proto, save, saved, session
from tests.inputs.text.builders import BAD, GOOD, OTHERS, embeddings, save_lines, save_tokenizer
from tests.report.vendor import reproduce

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(80, 6)).astype(np.float32)
IMAGES = RANDOM.integers(0, 60, (64, 8, 8, 3), np.uint8) + RANDOM.integers(
    0, 190, (64, 1, 1, 3), np.uint8
)
SIGNALS = (RANDOM.normal(size=(64, 12, 6)) + ROWS[:64, None]).astype(np.float32)
TEXTS = [" ".join(RANDOM.choice(GOOD + BAD + OTHERS, 2 + n % 9)) for n in range(64)]


def compared(folder, reference, *candidates, seeds=None, **keys):
    """The records of the first head, one for each candidate."""
    models = (reference, *candidates)
    paths = [
        save(m, folder, f"{at}.onnx") if hasattr(m, "graph") else m for at, m in enumerate(models)
    ]
    seeds = saved(folder / "seeds.npy", seeds) if isinstance(seeds, np.ndarray) else seeds
    dxonnx.compare(*paths, seeds=seeds, out=folder / "out", **keys)
    comparison = json.loads((folder / "out" / "run.json").read_text())["comparison"]
    pairs = comparison["pairs"][: len(candidates)]
    for at, pair in enumerate(pairs):
        pair["ways"] = {each["name"]: each for each in pair["conditions"] if each["is_call"]}
        pair["kinds"] = [cause["kind"] for cause in pair["causes"]]
        pair["within"] = all(each["passed"] for each in comparison["limits"] if each["pair"] == at)
    return pairs


def dense(middle="h = Identity(x)", batch="N", **weights):
    ports = f"(float[{batch}, 6] x) => (float[{batch}, 3] logits)"
    text = f"g {ports} {{ {middle} logits = MatMul(h, w) }}"
    return proto(text, w=(6, 3), **weights)


FIRST_ROW = "first = Slice(x, zero, one, zero) none = Sub(x, x) h = Add(none, first)"


def test_a_batch_shows_a_copy_that_reads_its_neighbours_or_fails(tmp_path):
    first = dense(FIRST_ROW, zero=[0], one=[1])
    baked = dense("h = Reshape(x, shape)", shape=[1, 6])
    twin, mixed, failing, honest = compared(
        tmp_path, dense(), dense(), first, baked, dense(batch=1), seeds=ROWS, max_flips=1
    )
    assert (twin["verdict"], list(twin["ways"])) == ("same", ["batch", "repeat"])
    assert 60 <= twin["ways"]["batch"]["seeds"] < len(ROWS)
    assert (mixed["verdict"], mixed["kinds"], mixed["within"]) == ("differs", ["batch"], False)
    assert mixed["conditions"][0]["flipped"] == 0 < mixed["ways"]["batch"]["flipped"]
    assert (failing["verdict"], failing["kinds"]) == ("differs", ["fails under batch"])
    assert (honest["verdict"], honest["within"], list(honest["ways"])) == ("same", True, ["repeat"])
    assert "It takes one input at a time" in honest["calls"]


def test_inspect_warns_of_an_open_batch_that_does_not_hold(tmp_path):
    models = dense(), dense(batch=1), dense(FIRST_ROW, zero=[0], one=[1])
    shown = [cli("inspect", save(model, tmp_path), "--json").stdout for model in models]
    assert ["declares an open batch" in each for each in shown] == [False, False, True]


def test_a_fixed_batch_is_filled_with_other_seeds(tmp_path):
    first = dense(FIRST_ROW, 4, zero=[0], one=[1])
    sound, mixed = compared(tmp_path, dense(), dense(batch=4), first, seeds=ROWS)
    assert (sound["verdict"], mixed["kinds"]) == ("same", ["batch"])


@pytest.mark.parametrize(
    "model",
    [dense(FIRST_ROW, zero=[0], one=[1]), dense("h = Reshape(x, shape)", shape=[1, 6])],
    ids=["mixes", "fails"],
)
def test_what_the_reference_does_too_is_no_fault(tmp_path, model):
    (twin,) = compared(tmp_path, model, model, seeds=ROWS)
    assert (twin["verdict"], twin["kinds"]) == ("same", [])


def test_dynamic_int8_is_close_until_a_neighbour_ruins_its_scale(tmp_path):
    reference = save(dense("h = Tanh(x)"), tmp_path / "a")
    quantize_dynamic(reference, tmp_path / "a" / "int8.onnx")
    (close,) = compared(tmp_path / "a", reference, tmp_path / "a" / "int8.onnx", seeds=ROWS)
    assert (close["verdict"], close["kinds"]) == ("close", [])
    assert close["ways"]["batch"]["seeds"] == len(ROWS)

    reference, rows = save(dense(), tmp_path / "b"), ROWS * 4
    rows[::5] *= 1000
    quantize_dynamic(reference, tmp_path / "b" / "int8.onnx")
    (ruined,) = compared(tmp_path / "b", reference, tmp_path / "b" / "int8.onnx", seeds=rows)
    assert (ruined["verdict"], ruined["kinds"]) == ("differs", ["dynamic quantisation"])


def test_a_limit_holds_in_a_batch(tmp_path):
    reference, copy = save(dense(), tmp_path), tmp_path / "int8.onnx"
    quantize_dynamic(reference, copy)
    (found,) = compared(tmp_path / "a", reference, copy, seeds=saved(tmp_path / "x.npy", ROWS))
    alone, batched = (e["drift"]["value"] for e in (found["conditions"][0], found["ways"]["batch"]))
    assert found["verdict"] == "close" and 1.2 * alone < batched
    (found,) = compared(tmp_path, reference, copy, seeds=ROWS, max_drift=(alone + batched) / 2)
    assert not found["within"]


MEAN = "h = ReduceMean <axes = {}, keepdims = 0> (x)"
TRACED = "total = ReduceSum <keepdims = 0> (x, axes) h = Div(total, count)"


def pooled(middle, shape, width, **weights):
    text = f"g (float[N, {shape}] x) => (float[N, 3] logits) {{ {middle} logits = MatMul(h, w) }}"
    return proto(text, w=(width, 3), **weights)


@pytest.mark.parametrize(
    ("seeds", "shape", "fixed", "axes", "count"),
    [(IMAGES, "3, H, W", "3, 8, 8", [2, 3], 64.0), (SIGNALS, "T, 6", "12, 6", [1], 12.0)],
    ids=["images", "signals"],
)
def test_another_size_shows_a_traced_copy(tmp_path, seeds, shape, fixed, axes, count):
    width, mean = seeds.shape[-1], MEAN.format(axes)
    reference = pooled(mean, shape, width)
    traced, honest = (pooled(TRACED, s, width, axes=axes, count=count) for s in (shape, fixed))
    form = [-1, *map(int, fixed.split(","))]
    baked = pooled(f"r = Reshape(x, form) {mean.replace('(x)', '(r)')}", shape, width, form=form)
    twin, traced, baked, honest = compared(
        tmp_path, reference, reference, traced, baked, honest, seeds=seeds
    )
    assert (twin["verdict"], twin["ways"]["size"]["seeds"]) == ("same", 64)
    assert (traced["verdict"], traced["kinds"]) == ("differs", ["size"])
    assert (
        traced["ways"]["size"]["drift"]["value"] > 1e-3 > traced["conditions"][0]["drift"]["value"]
    )
    assert (baked["verdict"], baked["kinds"]) == ("differs", ["fails under size"])
    assert honest["verdict"] == "same" and "size" not in honest["ways"]
    assert "which the reference leaves open" in honest["calls"]


def test_a_map_of_a_traced_size_differs(tmp_path):
    text = "g (float[N, 3, H, W] x) => (float[N, 3, A, B] y) {{ y = Resize(x, , {}) }}"
    scaled = proto(text.format("by"), by=np.float32([1, 1, 2, 2]))
    sized = proto(
        text.format(", to").replace("Resize(", "Resize <axes = [2, 3]> ("), 18, to=[16, 16]
    )
    twin, traced = compared(tmp_path, scaled, scaled, sized, seeds=IMAGES)
    assert (twin["verdict"], twin["ways"]["size"]["seeds"]) == ("same", 64)
    assert (traced["verdict"], traced["kinds"]) == ("differs", ["size"])


MASKED_MEAN = """
    column = Unsqueeze(mask, last)
    masked = Mul(vectors, column)
    total = ReduceSum <keepdims = 0> (masked, along)
    count = ReduceSum <keepdims = 0> (column, along)
    h = Div(total, count)
    logits = MatMul(h, w)"""
HEEDS = "mask = Cast <to = 1> (attention_mask)"
IGNORES = "any = GreaterOrEqual(attention_mask, zero) mask = Cast <to = 1> (any)"


def reader(folder, masking, ports="int64[N, L] input_ids, int64[N, L] attention_mask", **weights):
    first = "vectors = Gather(table, input_ids)"
    text = f"g ({ports}) => (float[N, 3] logits) {{ {first} {masking} {MASKED_MEAN} }}"
    table = embeddings(save_tokenizer(folder))
    return proto(text, w=(8, 3), table=table, last=[2], along=[1], zero=0, **weights)


def test_padding_shows_a_copy_that_ignores_its_mask(tmp_path):
    reference, seeds = reader(tmp_path, HEEDS), save_lines(tmp_path, TEXTS)
    twin, ignoring = compared(
        tmp_path, reference, reference, reader(tmp_path, IGNORES), seeds=seeds
    )
    assert (twin["verdict"], list(twin["ways"])) == ("same", ["batch", "size", "padding", "repeat"])
    assert (ignoring["verdict"], ignoring["kinds"]) == ("differs", ["padding"])
    assert "It ignores attention_mask" in ignoring["causes"][0]["text"]
    assert ignoring["conditions"][0]["flipped"] == 0 < ignoring["ways"]["padding"]["flipped"]


def test_a_copy_with_no_mask_is_padded_if_it_takes_a_batch(tmp_path):
    lost, own = IGNORES.replace("attention_mask", "input_ids"), "Greater(input_ids, zero)"
    copies = [
        reader(tmp_path, lost, "int64[N, L] input_ids"),
        reader(tmp_path, f"real = {own} mask = Cast <to = 1> (real)", "int64[N, L] input_ids"),
        reader(tmp_path, lost, "int64[1, L] input_ids"),
    ]
    seeds = save_lines(tmp_path, TEXTS)
    lost, derived, single = compared(tmp_path, reader(tmp_path, HEEDS), *copies, seeds=seeds)
    assert (lost["verdict"], lost["kinds"]) == ("differs", ["padding"])
    assert "lacks the reference's mask" in lost["causes"][0]["text"]
    assert (derived["verdict"], derived["ways"]["padding"]["flipped"]) == ("same", 0)
    assert single["verdict"] == "same" and "padding" not in single["ways"]


def test_a_long_text_shows_a_copy_that_reads_only_its_start(tmp_path):
    start = "m = Cast <to = 1> (attention_mask) at = CumSum(m, one) near = Less(at, most) "
    start += "is_near = Cast <to = 1> (near) mask = Mul(m, is_near)"
    cut = reader(tmp_path, start, one=1, most=100.0)
    (found,) = compared(tmp_path, reader(tmp_path, HEEDS), cut, seeds=save_lines(tmp_path, TEXTS))
    assert (found["verdict"], found["kinds"]) == ("differs", ["size"])


@pytest.mark.parametrize("name", ["attention_mask", "lengths"])
def test_arrays_are_padded_where_a_mask_or_a_length_allows_it(tmp_path, name):
    if name == "lengths":
        port, given = "int64[N] lengths", np.full(64, 12)
        ones = "sides = Shape <end = 2> (vectors) "
        ones += "ones = ConstantOfShape <value = float[1] {1}> (sides) "
        counted = "at = CumSum(ones, one) n = Cast <to = 1> (lengths) most = Unsqueeze(n, along) "
        sound = f"{ones} {counted} real = LessOrEqual(at, most) mask = Cast <to = 1> (real)"
        faulty = f"{ones} mask = Identity(ones)"
    else:
        port, given, sound, faulty = f"int64[N, T] {name}", np.ones((64, 12), int), HEEDS, IGNORES
    text = "g (float[N, T, 6] vectors, {}) => (float[N, 3] logits) {{ {} {} }}"
    weights = {"w": (6, 3), "last": [2], "along": [1], "zero": 0, "one": 1}
    sound, faulty = (proto(text.format(port, m, MASKED_MEAN), **weights) for m in (sound, faulty))
    np.savez(tmp_path / "seeds.npz", vectors=SIGNALS, **{name: given})
    twin, ignoring = compared(tmp_path, sound, sound, faulty, seeds=tmp_path / "seeds.npz")
    assert (twin["verdict"], twin["ways"]["padding"]["own_drift"]["value"] < 1e-6) == ("same", True)
    assert ignoring["kinds"] == ["padding"] and f"ignores {name}" in ignoring["causes"][0]["text"]


def test_a_random_copy_differs_even_if_the_optimiser_hides_it(tmp_path):
    noisy = dense("noise = RandomNormalLike <scale = 0.001> (x) h = Add(x, noise)")
    dropouts = [dense("h = Dropout(x, ratio, mode)", ratio=0.1, mode=on) for on in (True, False)]
    noisy, training, resting = compared(tmp_path, dense(), noisy, *dropouts, seeds=ROWS)
    assert (noisy["verdict"], noisy["kinds"]) == ("differs", ["random"])
    assert training["kinds"] == ["random"] and "training mode" in training["causes"][0]["text"]
    assert resting["verdict"] == "same"


def test_a_random_reference_is_no_yardstick(tmp_path):
    noisy = dense("noise = RandomNormalLike <scale = 0.001> (x) h = Add(x, noise)")
    (twin,) = compared(tmp_path, noisy, noisy, seeds=ROWS)
    assert (twin["kinds"], twin["ways"]) == ([], {}) and "is random" in twin["calls"]


def recurrent(update="state_out = Identity(h)", memory=0.5):
    text = f"""g (float[N, 6] state, float[N, 6] frame)
        => (float[N, 3] logits, float[N, 6] state_out) {{
        kept = Mul(state, memory) sum = Add(frame, kept) h = Tanh(sum)
        logits = MatMul(h, w) {update} }}"""
    return proto(text, w=(6, 3), memory=memory)


def streamed(model):
    run, state, classes = session(model).run, np.zeros((1, 6), np.float32), []
    for frame in ROWS:
        logits, state = run(None, {"frame": frame[None], "state": state})
        classes.append(logits.argmax())
    return np.array(classes)


@pytest.mark.parametrize("given", ["nothing", "held", "named"])
def test_a_state_is_fed_back_over_the_seeds_in_order(tmp_path, given):
    reference, forgetful, seeds = recurrent(), recurrent(memory=-0.5), ROWS
    models = [reference, reference, forgetful, recurrent("state_out = Identity(state)")]
    if given == "held":
        models = [
            {"path": save(model, tmp_path, f"{at}.onnx"), "fixed_inputs": {"state": 0}}
            for at, model in enumerate(models)
        ]
    elif given == "named":
        np.savez(seeds := tmp_path / "seeds.npz", frame=ROWS, state=ROWS * 0)
    twin, drifting, stuck = compared(tmp_path, *models, seeds=seeds)
    assert (twin["verdict"], twin["ways"]["stream"]["seeds"]) == ("same", len(ROWS))
    assert (drifting["verdict"], drifting["conditions"][0]["flipped"]) == ("differs", 0)
    assert "state drifts" in drifting["causes"][0]["text"]
    assert (
        drifting["ways"]["stream"]["flipped"] == (streamed(reference) != streamed(forgetful)).sum()
    )
    assert "state is not updated" in stuck["causes"][0]["text"]


def test_a_finding_in_a_model_with_a_state_reproduces(tmp_path):
    out, seeds = tmp_path / "run", saved(tmp_path / "seeds.npy", ROWS[:12])
    keys = {"constraints": ["linf:eps=0.5"]}
    run = dxonnx.run(save(recurrent(), tmp_path), seeds=seeds, out=out, **keys)
    assert list(run.findings())
    status, said = reproduce(out, 1)
    assert status == 0, said
