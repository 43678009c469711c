"""Text models, from the command line to reproduce.py."""

import gc
import json
import pickle
import shutil
import tomllib
import weakref

import numpy as np
import pytest

import dxonnx
from dxonnx.audit.plan import make_plan
from dxonnx.core.config import load_config
from dxonnx.core.progress import Listener
from dxonnx.search import SearchState
from tests.builders import cli, lines
from tests.inputs.text.builders import (
    SENTENCES,
    classifier,
    encoder,
    plain_run,
    save_lines,
    save_tokenizer,
)
from tests.report.vendor import SAME, reproduce

HOSTILE = "  <script>alert(1)</script> the film was great 👍 cafe\u0301 42"


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    seeds = save_lines(folder, [*SENTENCES, HOSTILE])
    done = cli("run", classifier(folder / "a"), "--seeds", seeds, "--out", folder / "run")
    assert done.exit_code == 0, done.output
    return folder


@pytest.fixture
def moved(audit, tmp_path):
    """A copy whose run.json knows only the new place."""
    folder = shutil.copytree(audit, tmp_path / "moved")
    manifest = folder / "run" / "run.json"
    manifest.write_text(manifest.read_text().replace(audit.as_posix(), folder.as_posix()))
    return folder


def test_findings_have_the_fewest_typos_and_hold_in_plain_onnxruntime(audit):
    findings = lines(audit / "run" / "findings.jsonl")
    # Each positive text needs a typo in each of its good words, and a negative one cannot turn.
    assert {each["seed"]: each["size"] for each in findings} == {0: 1, 1: 2, 3: 1, 4: 2, 5: 1, 6: 1}
    for finding in findings:
        seed, text = ((audit / "run" / finding[k]).read_bytes() for k in ("seed_file", "file"))
        assert seed.decode() == [*SENTENCES, HOSTILE][finding["seed"]]
        files = audit / "a" / "model.onnx", audit / "a" / "tokenizer.json"
        assert [plain_run(*files, each.decode()).argmax() for each in (seed, text)] == [1, 0]


def test_a_finished_search_does_not_keep_its_models(audit, tmp_path, monkeypatch):
    models, begin = weakref.WeakSet(), SearchState.__init__

    def watched(state, *arguments):
        begin(state, *arguments)
        models.update(state.ensemble.models)

    monkeypatch.setattr(SearchState, "__init__", watched)
    assert dxonnx.run(audit / "a/model.onnx", seeds=SENTENCES[:1], out=tmp_path / "run").findings
    gc.collect()
    assert not models


def test_the_report_marks_the_edits_and_keeps_text_as_text(audit):
    page = (audit / "run" / "report.html").read_text()
    assert "<script>alert" not in page and "&lt;script&gt;alert" in page and "NEG" in page
    assert 'removed">great<' in page and "NumPy and tokenizers" in page


def test_reproduce_runs_a_finding_from_the_text_and_the_tokenizer(moved):
    status, output = reproduce(moved / "run")
    assert status == 0 and f"POS on the seed, NEG on the finding, {SAME}" in output
    save_tokenizer(moved / "a", reverse=True)
    assert "tokenizer.json is NOT the audited file" in reproduce(moved / "run")[1]


def test_verify_checks_the_edits(moved):
    assert cli("verify", moved / "run").exit_code == 0
    file = moved / "run" / lines(moved / "run" / "findings.jsonl")[0]["file"]
    file.write_bytes(file.read_bytes() + b" awful")
    done = cli("verify", moved / "run", "--json")
    assert done.exit_code == 1 and "does not lie within its constraint" in done.stdout


def test_a_changed_tokenizer_is_noticed(moved):
    save_tokenizer(moved / "a", reverse=True)
    done = cli("verify", moved / "run", "--json")
    assert done.exit_code == 1 and "tokenizer.json has changed" in done.stdout
    done = cli("run", "--out", moved / "run", "--resume")
    assert done.exit_code == 2 and "tokenizer.json has changed" in " ".join(done.output.split())


def test_a_worker_needs_no_tokenizer_file(moved):
    config = load_config(None, [moved / "a" / "model.onnx"], seeds={"path": moved / "seeds.txt"})
    plan = make_plan(config, None, Listener())
    (moved / "a" / "tokenizer.json").unlink()
    searcher = pickle.loads(pickle.dumps(plan.recipe)).searcher(plan.subjects.files)
    ours, theirs = (
        each.ensembles[0].verdict(plan.recipe.samples) for each in (searcher, plan.searcher)
    )
    assert np.array_equal(ours, theirs)


def test_retrain_and_trace_refuse_text(audit, tmp_path):
    data = ["--train", audit / "seeds.txt"]
    for command in (
        ["retrain", "--data-only", "--out", tmp_path / "a.npz"],
        ["trace", *data, "--out", tmp_path / "b"],
    ):
        done = cli(command[0], audit / "run", *command[1:])
        assert done.exit_code == 2 and "not text" in " ".join(done.output.split()), done.output


def test_models_with_different_vocabularies_are_compared_on_a_list_of_sentences(tmp_path):
    models = [classifier(tmp_path / "a"), classifier(tmp_path / "b", 24, bias=1.0, reverse=True)]
    run = dxonnx.run(models, seeds=SENTENCES, labels=[1, 1, 0, 1, 1, 1], out=tmp_path / "run")
    findings = list(run.findings())
    assert run.summary()["counts"]["agreed"] == len({each["seed"] for each in findings}) == 6
    assert all(each["predictions"] == [0, 1] for each in findings)
    assert run.load(findings[0]["seed_file"])[0] == SENTENCES[findings[0]["seed"]]


@pytest.mark.parametrize(("slope", "most"), [(1.0, 60), (0.0, 6)])
@pytest.mark.usefixtures("search_only")
def test_the_word_that_matters_is_found_in_a_long_text(tmp_path, slope, most):
    """By leaving stretches out where the model is linear, and else by the gradient."""
    text = " ".join(["story"] * 130 + ["great"] + ["music"] * 170)
    keys = {"seeds": [text], "constraints": ["typo:max=2"]}
    keys["settings"] = {"search": {"amplify": False}}
    run = dxonnx.run(classifier(tmp_path / "a", slope=slope), out=tmp_path / "run", **keys)
    (finding,) = run.findings()
    assert finding["change"].startswith("'great' → ") and finding["size"] == 1
    assert run.summary()["counts"]["evaluations"] < most


def test_embeddings_of_a_fixed_and_an_open_length(tmp_path):
    models = [encoder(tmp_path / "a"), encoder(tmp_path / "a", 32, noise=0.1, name="rough.onnx")]
    run = dxonnx.run(models, seeds=SENTENCES, out=tmp_path / "run")
    finding = next(run.findings())
    assert finding["predictions"][0] > 0.05 and dxonnx.verify(run)["ok"]
    status, output = reproduce(tmp_path / "run")
    assert status == 0 and output.count(SAME) == 2


def test_init_and_inspect(tmp_path):
    model, out = encoder(tmp_path / "a"), tmp_path / "audit.toml"
    assert cli("init", model, "--seeds", save_lines(tmp_path), "--out", out).exit_code == 0
    (entry,) = tomllib.loads(out.read_text())["models"]
    assert (entry["tokenizer"], entry["pooling"]) == ("a/tokenizer.json", "mean")
    (found,) = json.loads(cli("inspect", "--config", out, "--json").stdout)["models"]
    assert found["tokenizer"] == str(tmp_path / "a" / "tokenizer.json")
    assert found["oracles"] == {"last_hidden_state": "cosine"} and found["output_size"] == 8


@pytest.mark.usefixtures("search_only")
def test_the_strongest_split_uses_the_typos_that_the_smallest_spares(tmp_path):
    seeds, keys = ["great and lovely but dull"], {"constraints": ["typo:max=2"]}
    models = [classifier(tmp_path / "a", bias=-1.5), classifier(tmp_path / "b", bias=9.0)]
    (finding,) = dxonnx.run(models, seeds=seeds, out=tmp_path / "run", **keys).findings()
    assert finding["size"] == 1 and finding["margin"] == pytest.approx(1.5, abs=0.01)
    assert finding["level"] == "confident"
    assert finding["strongest"]["margin"] == pytest.approx(3.5, abs=0.01)


def test_compare_tells_a_copy_from_one_with_the_wrong_tokenizer(tmp_path):
    models = [classifier(tmp_path / name) for name in "abc"]
    save_tokenizer(tmp_path / "c", reverse=True)
    seeds = save_lines(tmp_path, [*SENTENCES, *(f"{each} and fine" for each in SENTENCES)])
    done = cli("compare", *models, "--seeds", seeds, "--out", tmp_path / "out", "--json")
    same, wrong = json.loads(done.stdout)["candidates"]
    assert (same["verdict"], same["drift"]) == ("same", 0) and wrong["flips"] > 0
    assert {"typo", "punctuation", "style"} <= {each["name"] for each in same["conditions"]}
    assert '<li dir="auto">the ' in (tmp_path / "out" / "report.html").read_text()


def test_cut_texts_texts_that_take_no_typo_and_a_model_of_pairs_get_notes(tmp_path):
    seeds, keys = ["the film was very great", "no", "great"], {"constraints": ["style"]}
    model = classifier(tmp_path / "a", 5)
    model.with_name("config.json").write_text('{"id2label": {"0": "no", "1": "ENTAILMENT"}}')
    run = dxonnx.run(model, seeds=seeds, out=tmp_path / "run", **keys)
    notes = " ".join(run.summary()["warnings"])
    assert "5 tokens at most, which cuts 1 of the 3 texts" in notes and "typo in 1 of" in notes
    assert "trained on pairs of texts" in notes


def test_no_limit_passes_a_model_of_pairs_on_single_texts(tmp_path):
    models = [classifier(tmp_path / name) for name in "ab"]
    seeds = save_lines(tmp_path, [*SENTENCES, *(f"{each} and fine" for each in SENTENCES)])
    assert dxonnx.compare(models, seeds=seeds, out=tmp_path / "single", max_flips=0.1)["ok"]
    for model in models:
        model.with_name("config.json").write_text('{"id2label": {"0": "no", "1": "ENTAILMENT"}}')
    result = dxonnx.compare(models, seeds=seeds, out=tmp_path / "pairs", max_flips=0.1)
    assert (result["candidates"][0]["verdict"], result["ok"]) == ("unsure", False)


def test_token_ids_as_seeds_get_a_warning(tmp_path):
    model = {
        "path": classifier(tmp_path / "a"),
        "fixed_inputs": {"attention_mask": 1, "token_type_ids": 0},
    }
    ids = np.random.default_rng(0).integers(4, 20, (4, 6))
    run = dxonnx.run(
        [model],
        seeds=ids,
        out=tmp_path / "run",
        settings={"search": {"strategy": "random", "effort": 0.02}},
    )
    assert any("takes token ids in 'input_ids'" in each for each in run.summary()["warnings"])
