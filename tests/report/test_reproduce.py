"""reproduce.py, from the vendor's side."""

import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from dxonnx.core.errors import RunFolderError
from dxonnx.report.script import script_files
from dxonnx.store.reader import RunFolder
from tests.builders import EXAMPLES, classifier, cli, images, linear, saved
from tests.report.runs import HOSTILE, audit, edit_manifest, findings, write_log
from tests.report.vendor import SAME, code_of, reproduce


@pytest.fixture
def sent(run):
    """A run folder on a machine that has none of its models."""
    gone = {"path": "C:\\audits\\{}.onnx", "relative_path": "../../audits/{}.onnx"}
    edit_manifest(
        run,
        lambda manifest: [
            each.update({key: path.format(each["name"]) for key, path in gone.items()})
            for each in manifest["models"]
        ],
    )
    return run


@pytest.mark.parametrize("name", ["digits", "hostile", "steering"])
def test_the_top_finding(name, request):
    run = request.getfixturevalue(name)
    status, output = reproduce(run)
    assert status == 0 and findings(run)[0]["file"] in output
    assert output.count(SAME) == len(findings(run)[0]["predictions"])


def test_one_model_under_another_name_is_enough(sent, digits):
    finding = findings(sent)[4]
    status, output = reproduce(sent, 5, shutil.copy(digits.parent / "m1.onnx", sent / "ours.onnx"))
    before, after = finding["seed_predictions"][1], finding["predictions"][1]
    assert f"m1: {before} on the seed, {after} on the finding, {SAME}" in output
    assert status == 0 and output.count("not found, so not run") == 2


def test_a_new_release_that_fixes_the_finding(sent, digits):
    finding = next(each for each in findings(sent) if each["dissenter"] == 1)
    status, output = reproduce(sent, finding["file"], f"m1={digits.parent}/m0.onnx", digits.parent)
    assert status == 1 and output.count(SAME) == 2
    assert "(NOT the audited file)" in output and "The models agree" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "none of the models"), ([9999], "no finding 9999"), (["run.json"], "as NAME=FILE")],
)
def test_bad_usage(sent, arguments, message):
    status, output = reproduce(sent, *arguments)
    assert status == 2 and message in output


def test_awkward_models(tmp_path):
    """External weights, a fixed batch, a second input, resizing, colour and a class map."""
    external = onnx.load(classifier(tmp_path / "external.onnx", 0, tail="Softmax"))
    onnx.save(external, tmp_path / "external.onnx", save_as_external_data=True, location="w.data")
    fixed = onnx.load(classifier(tmp_path / "fixed.onnx", 1))
    fixed.graph.input.insert(0, helper.make_tensor_value_info("bias", TensorProto.FLOAT, [1, 3]))
    fixed.graph.node[-1].CopyFrom(helper.make_node("Add", ["scores", "bias"], ["y"]))
    fixed.graph.input[1].type.tensor_type.shape.dim[0].dim_value = 4
    onnx.save(fixed, tmp_path / "fixed.onnx")
    colour = classifier(tmp_path / "colour.onnx", 2, shape=(3, 6, 6), outputs=4)
    models = [
        tmp_path / "external.onnx",
        {"path": tmp_path / "fixed.onnx", "fixed_inputs": {"bias": [0.5, 0, -0.5]}},
        {
            "path": colour,
            "resize": 7,
            "crop": 6,
            "class_map": [2, -1, 0, 1],
            "optimization": "none",
        },
    ]
    seeds = images(tmp_path / "seeds.npy", 60)
    run = audit(tmp_path, models, seeds, "--constraint", "linf:eps=128", "--no-shrink")
    status, output = reproduce(run, len(findings(run)))
    assert (status, output.count(SAME)) == (0, 3), output


def test_real_exports(data, tmp_path):
    standardised = {"mean": 0.1307, "std": 0.3081}
    models = [
        data / "exports/keras_cnn_export.onnx",
        data / "exports/mxnet_gluon.onnx",
        {"path": data / "exports/sklearn_mlp.onnx", "divide": 1},
        {"path": data / "exports/torch_cnn_dynamo.onnx", **standardised},
        {"path": data / "exports/quant_qoperator.onnx", **standardised},
    ]
    flags = "--limit", 8, "--constraint", "occlusion:size=14x14", "--no-shrink"
    status, output = reproduce(audit(tmp_path, models, EXAMPLES / "seeds.npz", *flags))
    assert (status, output.count(SAME)) == (0, 5), output


def test_a_folder_of_format_1_stays_as_it_is(tmp_path):
    old = shutil.copytree(Path(__file__).parents[1] / "store/format1", tmp_path / "old")
    for run in (old / "images", old / "table"):
        manifest, released = (run / "run.json").read_bytes(), reproduce(run, 2)
        assert cli("report", run).exit_code == 0 and "def heads_on_record" in code_of(run)
        assert (run / "run.json").read_bytes() == manifest
        assert reproduce(run, 2, cwd=tmp_path) == released and released[1].count(SAME) == 3


def test_it_holds_only_what_the_run_uses(hostile, steering):
    source = code_of(hostile)
    assert "class Argmax" in source and HOSTILE not in source
    assert not re.search(r"class (Distance|Values|Png)|def heads_on_record|PIL import", source)
    source = code_of(steering)
    assert "class Steering(Distance)" in source and "class Argmax" not in source


def test_an_unknown_oracle_is_not_judged_by_another_rule(run):
    edit_manifest(run, lambda manifest: manifest["heads"][0]["oracle"].update(kind="novel"))
    status, output = reproduce(run)
    assert status == 2 and "'novel', which this script was not made for" in output
    with pytest.raises(RunFolderError, match="'novel'"):
        script_files(RunFolder(run))


def test_a_difference_below_the_margin(run, digits):
    edit_manifest(run, lambda manifest: manifest["heads"][0].update(min_margin=500))
    status, output = reproduce(run, digits.parent)
    assert status == 0 and "disagree, but by less than the run's margin of 500." in output


def test_the_strongest_input_of_a_finding(run, digits):
    first, *rest = findings(run)
    other = next(each for each in rest if each["predictions"] != first["predictions"])
    (run / "strongest").mkdir()
    file = shutil.copy(run / other["file"], run / "strongest" / Path(first["file"]).name)
    strongest = {"file": f"strongest/{file.name}", "predictions": other["predictions"]}
    write_log(run / "findings.jsonl", [first | {"strongest": strongest}])
    for wanted, name in ((file, strongest["file"]), (file.name, first["file"])):
        status, output = reproduce(run, wanted, digits.parent)
        assert (status, output.count(SAME)) == (0, 3) and name in output


def test_recorded_values_stand_in(steering, tmp_path):
    run = shutil.copytree(steering, tmp_path / "sent")
    edit_manifest(run, lambda manifest: manifest["models"][0].update(path="gone.onnx"))
    status, output = reproduce(run, f"m1={steering.parent}/m1.onnx")
    assert status == 0 and "m0: not found" in output


def test_a_long_row_of_values_is_compared_in_full(tmp_path):
    models = [linear(tmp_path / f"m{n}.onnx", [np.arange(999) * n], np.zeros(999)) for n in (0, 1)]
    seeds = saved(tmp_path / "seeds.npy", [[0.0], [1.0]])
    run = audit(tmp_path, models, seeds, oracle={"kind": "distance", "tolerance": 9})
    status, output = reproduce(run, findings(run)[0]["answers_file"])
    assert (status, output.count(SAME)) == (0, 2)


def renamed(source, path, **names):
    model = onnx.load(source)
    for value in [*model.graph.input, *model.graph.output]:
        value.name = names.get(value.name, value.name)
    for ends in (each for node in model.graph.node for each in (node.input, node.output)):
        ends[:] = [names.get(name, name) for name in ends]
    onnx.save(model, path)
    return path


def test_a_release_with_other_outputs_is_refused(digits, tmp_path):
    status, output = reproduce(digits, f"m0={classifier(tmp_path / 'six.onnx', 0, outputs=6)}")
    assert status == 2 and "six.onnx: its output 'y' is not of the form" in output


def test_several_heads_and_a_release_that_renames_everything(tmp_path):
    paths = [classifier(tmp_path / f"m{seed}.onnx", seed, tail="Softmax") for seed in (0, 1)]
    for path in paths:
        model = onnx.load(path)
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(16, 4, 0, "f"), "w3"))
        model.graph.node.append(helper.make_node("MatMul", ["hidden", "w3"], ["more"]))
        model.graph.node.append(helper.make_node("Softmax", ["more"], ["z"]))
        model.graph.output.append(helper.make_tensor_value_info("z", TensorProto.FLOAT, ["N", 4]))
        onnx.save(model, path)
    run = audit(tmp_path, paths, images(tmp_path / "seeds.npy", 8), "--constraint", "linf:eps=128")
    new = renamed(paths[1], tmp_path / "new.onnx", x="pixels", y="kind", z="colour")
    for head in "yz":
        finding = next(each for each in findings(run) if each["head"] == head)
        status, output = reproduce(run, finding["file"], f"m1={new}")
        assert (status, output.count("as recorded")) == (0, 2) and f"output {head}," in output


def test_one_model_on_a_sparse_table(tmp_path):
    rows = np.zeros((2, 1000))
    rows[:, 0], rows[1, 1:] = [1, 2], 1
    weights = np.zeros((1000, 2))
    weights[:, 1] = 1
    model, seeds = linear(tmp_path / "m.onnx", weights, [1.5, 0]), saved(tmp_path / "s.npy", rows)
    run = audit(tmp_path, [model], seeds, "--limit", 1)
    assert findings(run)[0]["seed_row"] == [[0, 1]]
    status, output = reproduce(run)
    assert status == 0 and f"m: 0 on the seed, 1 on the finding, {SAME}" in output
    status, output = reproduce(run, linear(tmp_path / "new.onnx", weights, [1e6, 0]))
    assert status == 1 and "The model keeps its answer on the seed" in output
