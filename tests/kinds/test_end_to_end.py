"""Each kind through search, shrinking, `verify`, reproduce.py and the report."""

import itertools

import numpy as np
import pytest
from onnxruntime.quantization import quantize_dynamic

from dxonnx.store.reader import RunFolder
from tests.builders import cli, network, session
from tests.kinds.builders import FLAGS, IMAGE, ROW, audit, pair
from tests.report.vendor import reproduce

KINDS = {
    "labels": ({"y": (4, "Sigmoid")}, {"kind": "labels", "threshold": 0.4}),
    "flags": ({"y": (4, *FLAGS)}, {}),
    "cosine": ({"y": (8, "LpNormalization")}, {"tolerance": 0.03}),
    "heads": ({"y": (3, "Softmax"), "z": (8, "LpNormalization")}, {"tolerance": 0.03}),
}
CONSTRAINTS = {
    IMAGE: [
        *("light", "contrast", "blur", "rotate", "shift", "zoom"),
        *("occlusion:size=4x4", "blackout:size=3x3", "linf:eps=40"),
    ],
    ROW: ["features", "linf:eps=0.3"],
}


def cases(*axes, quick):
    """Every combination. All but the `quick` ones are marked as large."""
    return [
        pytest.param(*case, marks=() if case in quick else pytest.mark.large)
        for case in itertools.product(*axes)
    ]


def outputs(model, value, head):
    feed = value.reshape(1, *IMAGE) / 255 if value.size > ROW[0] else value.reshape(1, -1)
    return session(model).run([head], {"x": feed.astype(np.float32)})[0][0]


def differ(kind, head, first, second):
    if kind in ("labels", "flags"):
        return ((first > 0.4) != (second > 0.4)).any()
    if (kind, head) == ("heads", "y"):
        return first.argmax() != second.argmax()
    return 1 - first @ second > 0.03


def check_findings(kind, models, run):
    """By onnxruntime alone, on the saved files."""
    folder, findings = RunFolder(run.path), list(run.findings())
    assert findings
    for finding in findings[:: len(findings) // 6 + 1]:
        head, value = finding.get("head", "y"), folder.input(finding["file"])
        other = value if models[1:] else folder.input(finding["seed_file"])
        assert differ(kind, head, outputs(models[0], value, head), outputs(models[-1], other, head))
    return findings


@pytest.mark.parametrize(
    ("kind", "count"), cases(KINDS, [1, 2], quick=[("labels", 2), ("heads", 1)])
)
def test_findings_hold_wherever_they_are_checked(tmp_path, kind, count):
    heads, oracle = KINDS[kind]
    models = pair(tmp_path, heads, count, shape=IMAGE)
    run = audit(
        tmp_path, models, oracle, IMAGE, count=6, constraints=CONSTRAINTS[IMAGE], effort=0.1
    )
    findings = check_findings(kind, models, run)
    assert len({each["constraint"] for each in findings}) >= 5
    assert min(each["relative_size"] for each in findings) < 0.5  # they were shrunk
    assert {each.get("head", "y") for each in findings} == set(heads)
    assert cli("verify", run.path).exit_code == 0
    words = "1 - cosine" if "tolerance" in oracle else "A label is on above"
    assert words in (run.path / "report.html").read_text()
    status, said = reproduce(run.path)
    assert status == 0, said


@pytest.mark.parametrize(
    ("kind", "count", "strategy"),
    cases(
        ["labels", "flags", "cosine"],
        [1, 2],
        ["auto", "deepxplore", "random"],
        quick=[("labels", 2, "deepxplore"), ("flags", 1, "auto"), ("cosine", 2, "deepxplore")],
    ),
)
def test_every_strategy_splits_rows_of_a_table(tmp_path, kind, count, strategy):
    heads, oracle = KINDS[kind]
    models = pair(tmp_path, heads, count)
    run = audit(
        tmp_path, models, oracle, constraints=CONSTRAINTS[ROW], strategy=strategy, amplify=False
    )
    assert len({each["constraint"] for each in check_findings(kind, models, run)}) == 2


@pytest.mark.large
@pytest.mark.parametrize("strategy", ["deepxplore", "random"])
@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_every_strategy_works_under_every_image_constraint(tmp_path, kind, count, strategy):
    heads, oracle = KINDS[kind]
    models = pair(tmp_path, heads, count, shape=IMAGE)
    run = audit(
        tmp_path,
        models,
        oracle,
        IMAGE,
        constraints=CONSTRAINTS[IMAGE],
        strategy=strategy,
        effort=0.2,
    )
    check_findings(kind, models, run)


def test_labels_split_a_model_from_its_int8_copy(tmp_path):
    heads, oracle = KINDS["labels"]
    models = [network(tmp_path / "a.onnx", 0, heads, IMAGE), tmp_path / "int8.onnx"]
    quantize_dynamic(*models)
    run = audit(tmp_path, models, oracle, IMAGE, constraints=["linf:eps=30"])
    assert len(check_findings("labels", models, run)) >= 9


def test_embeddings_go_to_side_files(tmp_path):
    heads, oracle = KINDS["cosine"]
    run = audit(tmp_path, pair(tmp_path, heads), oracle, amplify=False)
    finding = next(iter(run.findings()))
    first, second = np.load(run.path / finding["answers_file"])["embedding"]
    assert finding["predictions"] == pytest.approx([1 - first @ second] * 2, abs=1e-6)
