"""Files that onnxruntime runs, but which resist being read, rewritten or waited for."""

import _thread
import logging
import threading

import numpy as np
import onnxruntime as ort
import pytest

from dxonnx.backends.onnx import abilities
from dxonnx.backends.onnx.runtime import Session, interrupt, network, rehearsal
from dxonnx.backends.registry import open_model
from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.setup.inspection import inspect_model
from tests.backends.onnx.graph.support import batched, dense, load, model_of, seeds, singly, tensors
from tests.builders import proto, save

SPACE = tensors(6)
MASKED = """g (float[b, s] attention_mask, float[b, s] x) => (y) {
    total = ReduceSum(attention_mask) z = MatMul(x, w) y = Add(z, total) }"""
BRANCHING = """g (float[N, 6] x) => (float[N, 6] y) {{
    s = ReduceSum<keepdims = 0>({}) c = Greater(s, zero)
    y = If(c) <then_branch = a () => (float[N, 6] p) {{ p = Relu(x) }},
               else_branch = b () => (float[N, 6] q) {{ q = Neg(x) }}> }}"""
LOOP = """g (float[N, 6] x) => (float[N, 6] y) {{
    y = Loop({}, yes, x) <body = b (int64 i, bool c, float[N, 6] v) => (bool d, float[N, 6] u) {{
        u = Neg(v) {} }}> }}"""


def inspected(path):
    return inspect_model(ModelConfig(path=path), "m")


def as_ort(model, folder):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(folder / "model.ort")
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return folder / "model.ort"


def test_one_number_fills_the_axes_shared_with_the_seeds(tmp_path):
    path = save(proto(MASKED, w=np.zeros((6, 3), np.float32)), tmp_path)
    head = load(path, SPACE, kind="distance", fixed_inputs={"attention_mask": 1})
    assert (singly(head, seeds(SPACE, 4)) == 6).all()
    assert (batched(head, seeds(SPACE, 4)) == 6).all()


def test_held_text_reaches_the_rewritten_graph(tmp_path):
    text = """g (float[N, 6] x, string[N, 1] t) => (y) {
        k = Cast<to = 1>(t) z = MatMul(x, w) y = Mul(z, k) }"""
    head = load(save(proto(text, w=(6, 3)), tmp_path), SPACE, fixed_inputs={"t": "2"})
    assert head.batching == "native"


def test_the_advice_leaves_the_tokens_unmasked(tmp_path):
    path = save(proto(MASKED, w=(6, 3)), tmp_path)
    with pytest.raises(ConfigError, match=r'input = "x".*"attention_mask" = 1'):
        model_of(path, SPACE)


@pytest.mark.parametrize(
    ("text", "batches"),
    [
        (BRANCHING.format("x"), False),
        (BRANCHING.format("zero"), True),
        (LOOP.format("three", "d = Identity(c)"), True),
        (LOOP.format("three", "s = ReduceMax<keepdims = 0>(v) d = Greater(s, zero)"), False),
    ],
    ids=["if", "constant if", "for", "while"],
)
def test_control_flow_on_values_is_never_batched(tmp_path, monkeypatch, text, batches):
    monkeypatch.setattr(network, "crashes", lambda *_: False)
    path = save(proto(text, zero=0.0, three=np.int64(3), yes=True), tmp_path)
    head = load(path, SPACE, samples=abs(seeds(SPACE, 4)))
    assert (head.batching == "native") == batches
    np.testing.assert_array_equal(batched(head, seeds(SPACE, 8)), singly(head, seeds(SPACE, 8)))


def test_a_rewrite_that_crashes_onnxruntime_is_done_without(tmp_path, monkeypatch):
    path = save(proto(BRANCHING.format("zero"), zero=0.0), tmp_path)
    assert rehearsal.survives(path.read_bytes(), {}, 0, {"x": seeds(SPACE, 1)})
    (tmp_path / "crash.py").write_text("import os; os._exit(139)")
    monkeypatch.setattr(rehearsal, "__file__", str(tmp_path / "crash.py"))
    head, batch = load(path, SPACE), seeds(SPACE, 3)
    np.testing.assert_array_equal(batched(head, batch), -batch)
    assert head.model.layers == ()
    assert "crashes on a rewritten copy" in head.model.warnings[0]


def test_a_rewritten_graph_with_branches_never_meets_the_optimiser(tmp_path, monkeypatch):
    """A held input makes the condition constant. What the optimiser then does can crash at random,
    so a rehearsal that goes well proves nothing."""
    monkeypatch.setattr(network, "crashes", lambda *_: False)
    text = BRANCHING.format("held").replace("6] x)", "6] x, float held)")
    path, batch, opened = save(proto(text, zero=0.0), tmp_path), seeds(SPACE, 3), []

    def session(model, path, provider, optimization, *more, **keys):
        opened.append((model.graph == path.read_bytes(), optimization))
        return Session(model, path, provider, optimization, *more, **keys)

    monkeypatch.setattr(network, "Session", session)
    monkeypatch.setattr("dxonnx.backends.onnx.runtime.session.Session", session)
    head = load(path, SPACE, fixed_inputs={"held": -1})
    np.testing.assert_array_equal(batched(head, batch), -batch)
    assert head.batching == "native"
    assert set(opened) == {(True, "all"), (False, "none")}


def test_a_file_that_crashes_the_optimiser_is_named_with_the_remedy(tmp_path, monkeypatch):
    text = """g (float16[N, 2, 3] x) => (y) {
        t = Transpose<perm = [1, 0, 2]>(x) m = MatMul(t, w)
        y = ReduceMax<axes = [0], keepdims = 0>(m) }"""
    path = save(proto(text, w=np.eye(3, dtype=np.float16)), tmp_path)
    (tmp_path / "crash.py").write_text("import os; os._exit(139)")
    monkeypatch.setattr(rehearsal, "__file__", str(tmp_path / "crash.py"))
    with pytest.raises(ModelError, match=r'model\.onnx: .* crashes .* optimization = "extended"'):
        load(path, tensors(2, 3))
    assert load(path, tensors(2, 3), optimization="extended").gradient


def test_an_ordinary_model_starts_no_process_or_thread(tmp_path, monkeypatch):
    monkeypatch.delattr(rehearsal, "subprocess")
    monkeypatch.delattr(interrupt, "Thread")
    head = load(save(dense(), tmp_path), SPACE)
    assert head.model.activations(seeds(SPACE, 2)).raw.shape == (2, 3)


@pytest.mark.parametrize("step", ["working_graph", "expose_shapes", "batch_graph"])
def test_a_fault_in_a_rewrite_leaves_the_scores(tmp_path, monkeypatch, step):
    path = save(proto("g (float[1, 6] x) => (y) { y = Neg(x) }"), tmp_path)
    monkeypatch.setattr(network, step, lambda *_: {}["fault"])
    head, batch = load(path, SPACE), seeds(SPACE, 3)
    np.testing.assert_array_equal(batched(head, batch), -batch)
    assert "fault" in f"{head.model.warnings} {head.no_batching_reason}"


def test_layers_that_fail_to_run_cost_only_coverage(tmp_path, monkeypatch, caplog):
    def fail(*_):
        raise ModelError("no")

    monkeypatch.setattr(abilities, "reduce_to_channels", fail)
    assert not model_of(save(dense(), tmp_path), SPACE).activations(seeds(SPACE, 2)).scaled.any()
    assert "coverage stops growing" in caplog.text


def test_ctrl_c_ends_an_endless_loop_and_leaves_no_thread(tmp_path, monkeypatch):
    path = save(proto(LOOP.format('""', "d = Identity(c)"), yes=True), tmp_path)
    said, threads = [], threading.enumerate()

    def press_ctrl_c(message, *arguments):
        said.append(message % arguments)
        _thread.interrupt_main()

    monkeypatch.setattr(interrupt, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(logging.getLogger("dxonnx"), "warning", press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        load(path, SPACE)
    assert "model.onnx" in said[0]
    assert set(threading.enumerate()) <= set(threads)


@pytest.mark.parametrize(
    "ending",
    ["y = Identity(p)", "y = ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1, 2]>(p)"],
)
def test_an_ort_file_gives_the_scores_of_its_source(tmp_path, ending):
    text = f"g (float[N, 6] x) => (y) {{ z = MatMul(x, w) p = Softmax(z) {ending} }}"
    source, batch = proto(text, w=(6, 3)), seeds(SPACE, 5)
    head = load(as_ort(source, tmp_path), SPACE)
    expected = singly(load(save(source, tmp_path), SPACE), batch)
    np.testing.assert_allclose(singly(head, batch), expected, atol=1e-5)
    np.testing.assert_allclose(batched(head, batch), expected, atol=1e-5)
    assert (head.decoder.kind, head.model.layers, head.gradient) == ("probabilities", (), None)


def test_a_damaged_ort_file_is_named(tmp_path):
    path = as_ort(dense(), tmp_path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ModelError, match=r"model\.ort: .*rejects this \.ort file"):
        open_model(path)


def test_inspect_finds_the_channels_that_run(tmp_path):
    text = "g (float[N, C, H, W] x) => (y) { c = Conv(x, w) p = GlobalMaxPool(c) y = Flatten(p) }"
    assert inspected(save(proto(text, w=(3, 1, 3, 3)), tmp_path)).output_size == 3


@pytest.mark.parametrize(
    "text",
    [
        "g (float[N, K] x) => (y) { y = MatMul(x, w) }",
        "g (string[N] x) => (y) { y = Identity(x) }",
        "g () => (y) { y = Identity(w) }",
    ],
)
def test_inspect_describes_what_it_cannot_feed(tmp_path, text):
    found = inspected(save(proto(text, w=(77, 2)), tmp_path))
    assert (found.outputs[0].name, found.output) == ("y", None)
    assert found.warnings[0].startswith("It was not run: ")


def test_old_mxnet_faults_are_named_with_their_mend(tmp_path):
    text = "g (float[1, 1, 8, 8] x) => (y) {{ c = Conv(x, w) m = {} y = Flatten(m) }}"

    def model(node, shape=(4,)):
        ones = np.ones(shape, np.float32)
        return save(proto(text.format(node), 8, w=(4, 1, 3, 3), v=ones), tmp_path)

    with pytest.raises(ModelError, match=r"PRelu.*\[4, 1, 1\]"):
        inspected(model("PRelu(c, v)"))
    assert inspected(model("PRelu(c, v)", (4, 1, 1))).gradient
    fused = load(model("BatchNormalization<spatial = 0>(c, v, v, v, v)"), tensors(1, 8, 8))
    assert fused.model.layers == ()
    assert "delete the `spatial` attribute" in fused.model.warnings[0]
