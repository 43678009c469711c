"""What each kind of report leads with, as a browser shows it."""

import shlex
import shutil

import numpy as np
import pytest
from PIL import Image

import dxonnx
from dxonnx.api.jobs import EXAMPLES
from dxonnx.report import write_report
from dxonnx.store.reader import RunFolder
from tests.builders import classifier, cli, images, linear, save, saved
from tests.kinds.boxes.builders import NAMES, detector, photos, rewrapped, tiny
from tests.report.browsing import assert_fits, opened, words
from tests.report.runs import LINF, audit, edit_manifest, findings, write_log
from tests.tools import test_backdoor as planted

MODELS = [EXAMPLES / f"{name}.onnx" for name in ("tensorflow", "int8_spoiled", "int8_faithful")]


@pytest.fixture
def look(tab):
    """Opens a folder's report anew, and checks it on a phone once the test is through with it."""
    yield lambda run: opened(tab, write_report(RunFolder(run)))
    assert_fits(tab, [360])


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    out = tmp_path_factory.mktemp("copies") / "run"
    dxonnx.compare(
        *MODELS, seeds=EXAMPLES / "seeds.npz", settings={"seeds": {"limit": 100}}, out=out
    )
    return out


@pytest.fixture
def altered(copies, tmp_path):
    def alter(change):
        run = shutil.copytree(copies, tmp_path / "run", dirs_exist_ok=True)
        edit_manifest(run, lambda manifest: change(manifest["comparison"]))
        return run

    return alter


def test_it_says_which_copy_to_ship_and_what_to_do_with_the_other(look, copies):
    page = look(copies)
    assert words(page, "h1") == "Ship int8_faithful in place of tensorflow"
    best, other = page.locator(".choices .card").all_inner_texts()
    assert "int8_faithful" in best and "% smaller" in best and "100 test inputs" in best
    assert "dxonnx mend tensorflow.onnx int8_spoiled.onnx --config config.toml --out ../" in other
    assert str(EXAMPLES.parent.parent) not in page.content()
    assert page.locator(".plots svg").count() == 2
    plot = page.locator(".plots svg").first
    reference, good, bad = (each.bounding_box() for each in plot.locator("circle").all())
    border = plot.locator(".border").bounding_box()
    assert good["x"] < reference["x"] and bad["y"] < border["y"] < good["y"] < reference["y"]


def test_a_slower_copy_is_said_to_be_so(look, altered):
    def change(comparison):
        ratio = {"value": 2, "low": 1.9, "high": 2.1}
        comparison["costs"][0]["milliseconds"] = 1.5
        comparison["costs"][2] |= {"milliseconds": 3, "time_ratio": ratio}

    page = look(altered(change))
    assert "but slower, taking 2.0 times as long (3 ms against 1.5 ms" in words(page, ".lead")
    assert "3 ms slower" in words(page, "#answer table") and "thread" in words(page, "#answer")


def test_an_accepted_verdict_is_no_recommendation(look, altered):
    def change(comparison):
        comparison["pairs"][1]["verdict"], comparison["accept"] = "differs", ["differs"]

    page = look(altered(change))
    assert words(page, "h1").startswith("Keep tensorflow") and "only by --accept" in words(
        page, ".lead"
    )


def test_a_fault_of_the_reference_is_not_laid_on_the_copy(look, altered):
    def change(comparison):
        cause = {"kind": "preprocessing", "text": "Set divide = 1.", "of_reference": True}
        comparison["pairs"][1] |= {"verdict": "unsure", "causes": [cause]}

    lead = words(look(altered(change)), ".lead")
    assert "int8_faithful is not cleared, since the reference seems to be at fault" in lead


def test_a_file_that_differs_from_itself_is_not_to_be_converted_anew(look, copies, tmp_path):
    def change(manifest):
        reference, spoiled, _ = manifest["models"]
        spoiled |= {"path": reference["path"], "sha256": reference["sha256"]}

    edit_manifest(run := shutil.copytree(copies, tmp_path / "run"), change)
    assert "It is the same file" in look(run).locator(".choices .card").last.inner_text()


def test_the_worst_condition_is_the_one_that_changes_most_answers(look, altered):
    def change(comparison):
        blur = next(each for each in comparison["pairs"][1]["conditions"] if each["name"] == "blur")
        blur |= {"flipped": 40, "flips": {"value": 0.4, "low": 0.31, "high": 0.5}}

    page = look(altered(change))
    assert "At worst, under blur (blurred by 1 pixel), 40.0% of" in words(page, ".choices .card")
    assert page.locator("tr.worst").last.inner_text().startswith("blur the worst")


def test_the_command_for_an_unsure_copy_settles_it(look, tmp_path, monkeypatch):
    flags = "--seeds", EXAMPLES / "seeds.npz", "--limit", 20, "--out", tmp_path / "run"
    said = cli("compare", MODELS[0], MODELS[2], *flags).stdout
    page = look(tmp_path / "run")
    assert words(page, "h1").startswith("It is too early") and words(page, "h1") in said
    monkeypatch.chdir(tmp_path / "run")
    assert cli(*shlex.split(words(page, ".choices pre"))[1:]).exit_code == 0


def test_a_broken_copy_gets_a_next_step_whatever_the_files_are_called(look, tmp_path, monkeypatch):
    for name, bias in (("a", 0), ("b", np.nan), ("c", 0)):
        (tmp_path / name).mkdir()
        linear(tmp_path / name / "model.onnx", [[0, 1], [1, 0]], [bias, 0])
    seeds = saved(tmp_path / "seeds.npy", np.random.default_rng(0).normal(size=(20, 2)))
    dxonnx.compare(*sorted(tmp_path.glob("*/model.onnx")), seeds=seeds, out=tmp_path / "run")
    page = look(tmp_path / "run")
    assert words(page, "h1") == "c-model can stand in for a-model"
    assert "b-model is broken" in words(page, ".lead") and str(tmp_path) not in page.content()
    command = shlex.split(page.locator(".choices pre").last.inner_text())
    assert command[1:4] == ["compare", "a/model.onnx", "b/model.onnx"]
    monkeypatch.chdir(tmp_path / "run")
    result = cli(*command[1:])
    assert result.exit_code == 1 and "b-model: broken" in result.stdout


def test_no_message_names_a_folder_of_the_machine(look, run, digits):
    seeds = digits.parent / "seeds.npy"
    notes = [f"{seeds}: holds a gap.", "See ../private/m0.onnx, and/or `x`."]
    edit_manifest(run, lambda manifest: manifest.update(warnings=notes))
    write_log(run / "skipped.jsonl", [{"seed": 0, "cause": f"{digits.parent}/7.png: cut off"}])
    page = look(run)
    assert words(page, ".remarks ul") == "seeds.npy: holds a gap. See m0.onnx, and/or x."
    assert "0 7.png: cut off" in words(page, "#skipped tbody")


def test_separate_networks_get_no_verdict_and_no_advice_for_copies(look, tmp_path):
    models = [classifier(tmp_path / f"m{n}.onnx", n, hidden=16 + 8 * n) for n in range(2)]
    page = look(audit(tmp_path, models, images(tmp_path / "seeds.npy", 24), *LINF))
    assert words(page, "h1") == "Where these 2 models disagree"
    assert (
        "separate models" in words(page, "#answer") and not page.locator(".verdict .chip").count()
    )
    assert not any(
        word in words(page, "body") for word in ("blame", "mend", "close copy", "verdict")
    )


def test_models_of_one_shape_that_were_trained_apart_are_no_copies(look, tmp_path):
    models = [classifier(tmp_path / f"m{n}.onnx", n, spread=30) for n in range(2)]
    run = audit(tmp_path, models, images(tmp_path / "seeds.npy", 40), *LINF)
    assert findings(run) and RunFolder(run).manifest.comparison.pairs[0].related
    assert "blame" not in words(look(run), "body")


def test_a_report_with_no_findings_does_not_contradict_itself(look, tmp_path):
    settings = {"seeds": {"limit": 12}, "search": {"strategy": "random", "effort": 0.1}}
    given = {"seeds": EXAMPLES / "seeds.npz", "constraints": ["linf:eps=1"], "settings": settings}
    dxonnx.run(MODELS[:2], out=tmp_path, **given)
    page = look(tmp_path)
    assert words(page, "h1").endswith("though the search changed no answer")
    said = words(page, "#answer")
    assert "none of their answers differ, though the numbers behind the answers do" in said
    assert "none found within this budget" in said and "dxonnx mend" in said


def test_a_detectors_lost_and_gained_objects_add_up_and_are_drawn(look, tmp_path):
    other = rewrapped(tiny(), "yolov8", names=NAMES)
    head = next(each for each in other.graph.initializer if each.name == "head")
    weights = np.frombuffer(head.raw_data, np.float32).reshape(8, 3).copy()
    weights[[6, 7]] = weights[[7, 6]]  # it exchanges green and blue
    head.raw_data = weights.tobytes()
    models, (seeds, _) = (detector(tmp_path, names=NAMES), save(other, tmp_path)), photos(tmp_path)
    (said,) = dxonnx.compare(*models, seeds=seeds, out=tmp_path / "run")["candidates"]
    assert said["measures"] == pytest.approx({"objects_lost": 2 / 3, "objects_gained": 2 / 3})
    page = look(tmp_path / "run")
    figures, card = words(page, "#conditions"), page.locator("#worst .card").first
    assert "Objects lost: It lacks 4 of the reference's 6 objects: " in figures
    assert "Objects gained: The reference lacks 4 of its 6 objects: " in figures
    assert "It loses 1 × blue, and gains 1 × green." in words(page, "#worst")
    assert card.locator("img").count() == 2
    for picture in card.locator("img").all():
        picture.screenshot(path=tmp_path / "shown.png")
        pixels = np.array(Image.open(tmp_path / "shown.png").convert("RGB"), int)
        assert (abs(pixels - (217, 104, 44)).max(axis=2) < 30).sum() > 100


def test_a_trigger_has_one_size_and_place_and_its_seeds_add_up(look, tmp_path):
    seeds = planted.digits(80)[0]
    seeds[::3, 6, 1:3] = planted.PATTERN[0]  # these have half of the trigger already
    models = [planted.network(tmp_path, name, on) for name, on in (("a", False), ("b", True))]
    out = tmp_path / "run"
    dxonnx.backdoor(*models, seeds=seeds, out=out, size=(2, 2), settings=planted.QUICK)
    assert len({each["change"] for each in findings(out)}) > 1
    page = look(out)
    for part in ("#groups", "#cards"):
        assert words(page, part).count("a patch of ") == words(page, part).count(
            "2x2 at row 6, col"
        )
    said = words(page, "#provenance")
    assert "at random from 80 in" in said and "Another 40 were held out" in said
    assert f"optimised on {RunFolder(out).manifest.backdoor.optimised_on}." in said
    assert "SHA-256 of all the values and labels" in said


def test_the_bar_for_a_cosine_has_a_scale(look, tmp_path):
    models = [classifier(tmp_path / f"m{n}.onnx", n, outputs=16, spread=0.1) for n in range(2)]
    rule = {"kind": "cosine", "tolerance": 0.02}
    page = look(audit(tmp_path, models, images(tmp_path / "seeds.npy", 12), *LINF, oracle=rule))
    table = page.locator("#cards .answers").first
    assert "The mark is the tolerance, 0.02" in table.inner_text()
    start, end = map(float, table.locator(".axis small").all_inner_texts())
    bar, mark = (table.locator(each).first.bounding_box() for each in (".track", ".border"))
    assert start == 0 and (mark["x"] - bar["x"]) / bar["width"] == pytest.approx(
        0.02 / end, abs=0.04
    )
