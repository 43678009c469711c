"""Every kind of model and of run folder gives a bundle that runs alone and holds no marker."""

import json

import numpy as np
import onnx
import pytest

import dxonnx
from tests import builders
from tests.audit.compare import test_raw as raw
from tests.backends.runtimes import tflite
from tests.forks import WITH_ONNXRUNTIME
from tests.inputs import loans
from tests.inputs.audio import sounds
from tests.inputs.text import test_pairs as pairs
from tests.inputs.text.builders import save_lines
from tests.kinds.maps import builders as maps
from tests.kinds.tags import test_words as words
from tests.kinds.tokens import decoders
from tests.tools.prove import test_outcomes as proofs
from tests.tools.test_share import MARK, unpacked

QUICK = {"seeds": {"limit": 12}, "search": {"effort": 0.5}}


def generators(home):
    decoders.write_files(home)
    models = [decoders.write_decoder(home / f"{n}.onnx", noise=n / 4) for n in (0, 1)]
    return *models, save_lines(home, decoders.PROMPTS)


def taggers(home):
    return words.tagger(home), words.tagger(home, "b", fine=2), save_lines(home, words.TEXTS)


def spans(home):
    seeds = home / "pairs.tsv"
    seeds.write_text("question\tcontext\n" + "".join(f"film\t{each}\n" for each in words.TEXTS))
    return words.answerer(home), words.answerer(home, "b", fine=2), seeds


def rerankers(home):
    return pairs.reranker(home), pairs.reranker(home, "b.onnx", 0.5), pairs.save_pairs(home)


def clips(home):
    models = sounds.classifier(home, "a.onnx"), sounds.classifier(home, "b.onnx", (0, 2, -2, 1))
    return *models, sounds.clips(home / "clips")


def transcripts(home):
    for at, text in enumerate(["AB BA", "B AB", "BA B", "AB AB"]):
        sounds.write(home / "clips" / f"{MARK}{at}.wav", sounds.spoken(text, at))
    deaf = sounds.recogniser(home / "b", (3, 0, 0, -9))
    return sounds.recogniser(home / "a"), next(deaf.glob("*.onnx")), home / "clips"


def masks(home):
    seeds = builders.saved(home / "seeds.npy", maps.pictures())
    return maps.segmenter(home), maps.segmenter(home, "logits", 0.25), seeds


def litert(home):
    shape = (8, builders.SIDE, builders.SIDE, tflite.CHANNELS)
    seeds = builders.saved(home / "x.npy", np.random.default_rng(1).integers(0, 256, shape, "u1"))
    return tflite.onnx_twin(home / "a.onnx"), tflite.tflite(home / "b.tflite", seed=1), seeds


def openvino(home):
    first, _, seeds = litert(home)
    second = tflite.onnx_twin(home / "b.onnx", seed=1)
    return first, {"path": second, "runtime": "openvino"}, seeds


def raw_outputs(home):
    models = (builders.save(raw.table(noise=n), home, f"{n}.onnx") for n in (0, 1))
    return *models, builders.saved(home / "rows.npy", raw.ROWS)


def small(home):
    models = proofs.network(home, 0), proofs.network(home, 1, spread=0.3)
    return *models, builders.saved(home / "seeds.npy", proofs.SEEDS)


def audit(folder, build, command):
    """The run folder, and the vendor's file."""
    (home := folder / MARK).mkdir()
    ours, theirs, seeds = build(home)
    theirs = (theirs if isinstance(theirs, dict) else {"path": theirs}) | {"name": "theirs"}
    models, out = [{"path": ours, "name": MARK}, theirs], home / "out"
    more = {"constraints": "linf:eps=9"} if command == "prove" else {}
    getattr(dxonnx, command)(models, seeds=seeds, out=out, settings=QUICK, **more)
    return out, theirs["path"]


def status(bundle, *arguments):
    done = WITH_ONNXRUNTIME.run("-P", "reproduce.py", "1", *arguments, cwd=bundle)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("build", "command"),
    [(each, "compare") for each in (spans, rerankers, transcripts, litert, openvino, raw_outputs)]
    + [(generators, "run"), (taggers, "compare"), (clips, "compare"), (small, "prove")],
)
def test_it_holds_no_marker_and_runs_on_the_vendors_file(tmp_path, build, command):
    run, theirs = audit(tmp_path, build, command)
    assert not marked(unpacked(run, "theirs", tmp_path))
    code, said = status(tmp_path / "bundle", f"theirs={theirs}")
    assert code == 0
    assert ("expected:" in said) == (build not in (generators, raw_outputs))
    assert ("and writes “" in said) == (build is generators)


def marked(files):
    return [name for name, content in files.items() if MARK.encode() in content + name.encode()]


def test_what_was_given_in_memory_and_unused_class_names_stay_at_home(tmp_path):
    paths = [builders.linear(tmp_path / f"{n}.onnx", [[n, -n, 0]], [0, 0, -9]) for n in (1, -1)]
    ours = onnx.load(paths[0])
    ours.doc_string = MARK
    seeds = np.linspace(-1, 1, 8, dtype=np.float32)[:, None]
    settings = {"oracle": {"class_names": ["up", "down", MARK]}}
    theirs = {"path": paths[1], "name": "theirs"}
    dxonnx.compare(ours, theirs, seeds=seeds, out=tmp_path / "out", settings=settings)
    files = unpacked(tmp_path / "out", "theirs", tmp_path)
    assert (tmp_path / "out/given").is_dir() and b"down" in files["bundle.json"]
    assert not marked(files) and not any("given" in name for name in files)


@pytest.mark.parametrize("command", ["run", "compare"])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_column_that_only_another_model_reads_stays_at_home(tmp_path, command, has_gaps):
    rows = np.random.default_rng(0).normal(size=(30, 2)).round(2)
    text = "".join(f"{a},{b},{at - 15.0987}\n" for at, (a, b) in enumerate(rows))
    (tmp_path / "rows.csv").write_text(f"a,b,{MARK}\n{text}" + ("1,1,\n" if has_gaps else ""))
    graph = """g (float[N,3] x) => (float[N,2] y) {
        gap = IsNaN(x)  filled = Where(gap, zero, x)  y = MatMul(filled, w) }"""
    weights = {"w": np.float32([[1, -1], [1, -1], [0.05, 0]]), "zero": np.zeros(1, np.float32)}
    ours = builders.save(builders.proto(graph, **weights), tmp_path, "ours.onnx")
    theirs = builders.linear(tmp_path / "theirs.onnx", [[1, -1], [0.3, -0.3]])
    models = [ours, {"path": theirs, "columns": ["a", "b"]}]
    seeds, out = tmp_path / "rows.csv", tmp_path / "out"
    getattr(dxonnx, command)(models, seeds=seeds, out=out, settings={"seeds": {"limit": 30}})
    files = unpacked(out, "theirs", tmp_path)
    assert not marked(files) and b"0987" not in files["findings.jsonl"]
    for name in (each for each in files if each.startswith(("findings/", "seeds/"))):
        path = tmp_path / "bundle" / name
        assert not (json.loads(files[name])["withheld 2"] if has_gaps else np.load(path)[2])
    assert status(tmp_path / "bundle", f"theirs={theirs}")[0] == 0


def test_unread_columns_of_text_stay_at_home(tmp_path):
    rows = [row | {"income": 40000} for row in loans.applicants(24)]
    ours = loans.pipeline(tmp_path / "ours.onnx", loans.linear())
    theirs = builders.linear(tmp_path / "theirs.onnx", [[-0.1, 0.1]], [4.5, -4.5])
    models, seeds = [ours, {"path": theirs, "columns": ["age"]}], tmp_path / "rows.csv"
    dxonnx.run(models, seeds=loans.write(seeds, rows), out=tmp_path / "out")
    files = unpacked(tmp_path / "out", "theirs", tmp_path)
    data = b"".join(content for name, content in files.items() if not name.endswith(".py"))
    assert [each for each in (b"region", b"income", b"clerk", b"north") if each in data] == []
    assert status(tmp_path / "bundle", f"theirs={theirs}")[0] == 0


def test_certificates_are_no_findings(tmp_path):
    model, _, seeds = small(tmp_path)
    dxonnx.certify(model, seeds=seeds, sigma=9, samples=20, out=tmp_path / "out", settings=QUICK)
    with pytest.raises(dxonnx.DxonnxError, match="nothing to share"):
        dxonnx.share(tmp_path / "out", model.stem, out=tmp_path / "out.zip")
