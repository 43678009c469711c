"""The manual's commands and its Python example, run as they are written there.

A block marked `sh` is run. One marked `console` needs files that only the reader has, so just its
flags are checked.
"""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pytest
from typer.main import get_command

import dxonnx
from dxonnx.cli import app
from dxonnx.core.config import Config
from dxonnx.inputs.registry import constraint_types
from dxonnx.kinds.registry import KINDS
from dxonnx.store.reader import RunFolder
from tests.builders import EXAMPLES, cli, lines

ROOT = Path(__file__).parents[2]
MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
SHORTER = {"backdoor": ("--limit", 20, "--size", "2x2")}  # in full it would outlast all the rest
every_page = pytest.mark.parametrize(
    "page", [*MANUAL, ROOT / "models/README.md"], ids=lambda page: str(page.relative_to(ROOT))
)


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def commands(page, language="sh"):
    text = "".join(blocks(page, language)).replace("\\\n", "")
    return [shlex.split(line.removeprefix("$ ")) for line in text.splitlines() if line]


def follow(page):
    """Run the page's commands, and return what each command of dxonnx printed last."""
    printed = {}
    for program, *words in commands(page):
        if program == "dxonnx":
            result = cli(*words, *SHORTER.get(words[0], ()))
            is_spoiled = words[0] == "compare" and "int8_spoiled.onnx" in words
            assert result.exit_code == is_spoiled, result.output
            printed[words[0]] = result.stdout
        else:
            assert program == "python"
            subprocess.run([sys.executable, *words], check=True, capture_output=True)
    return printed


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    """What the README leaves behind, though the demo gets fewer seeds."""
    install, demo, cd, cp, *audit = commands("README.md")
    assert [install[0], demo[0], cd[0], cp[0]] == ["pip", "dxonnx", "cd", "cp"]
    folder = tmp_path_factory.mktemp("manual")
    with (
        chdir(folder),
        patch.dict("dxonnx.api.demo._FRAMEWORK_SEEDS", limit=12),
        patch.dict("dxonnx.api.demo._COPY_SEEDS", limit=60),
    ):
        result = cli(*demo[1:])
    assert result.exit_code == 0, result.output
    (folder / cd[1] / "printed.txt").write_text(result.stdout, "utf-8")
    with chdir(folder / cd[1]):
        for pattern in cp[1:-1]:
            for file in list(Path().glob(pattern)):
                shutil.copy(file, cp[-1])
        for _, *words in audit:
            result = cli(*words)
            assert result.exit_code == 0, result.output
    return folder / cd[1]


@pytest.fixture
def in_demo_folder(demo_folder, monkeypatch):
    monkeypatch.chdir(demo_folder)


def summary(folder):
    return dxonnx.Run(folder).summary()


@pytest.mark.usefixtures("in_demo_folder")
class TestJobs:
    def test_the_demo_audits_three_frameworks(self):
        findings, manifest = lines("findings.jsonl"), RunFolder(Path()).manifest
        assert [model.name for model in manifest.models] == ["tensorflow", "pytorch", "mxnet"]
        assert (manifest.format, manifest.stop_reason) == (3, "seeds exhausted")
        assert {each["dissenter"] for each in findings} >= {0, 1, 2}
        assert all(each.after >= each.before > 0 for each in manifest.coverage)
        assert min(manifest.counts.correct) >= 0.96 * manifest.counts.labelled > 0
        for each in findings:
            assert each["correct"] == [said == each["label"] for said in each["predictions"]]
        assert Path("report.html").exists()
        assert sum(path.stat().st_size for path in EXAMPLES.glob("*.onnx")) < 1e6

    def test_the_demo_tells_apart_two_copies_that_score_alike(self):
        faithful, spoiled = (summary(f"int8_{name}")["counts"] for name in ("faithful", "spoiled"))
        assert abs(faithful["correct"][1] - spoiled["correct"][1]) <= 1
        assert faithful["levels"]["confident"] == 0 and spoiled["levels"]["confident"] > 45
        printed = Path("printed.txt").read_text("utf-8")
        for row in blocks("README.md", "text")[0].splitlines():  # its figures are for all seeds
            name, _, verdict, *_ = row.split()
            assert re.search(rf"{name} +\S+ +{verdict} ", printed)

    def test_the_demo_ends_with_a_mended_copy(self):
        ending = " ".join(Path("printed.txt").read_text("utf-8").split())
        assert re.search(r"int8_mended.onnx, which passes on \d+ held-out seeds.$", ending)
        files, few = ("tensorflow.onnx", "int8_mended.onnx"), {"seeds": {"limit": 100}}
        assert dxonnx.compare(*files, seeds="digits.npz", settings=few, out="mended")["ok"]

    def test_the_first_audit(self):
        assert "int8_spoiled differs" in Path("compared/report.html").read_text("utf-8")
        findings = summary("searched")["counts"]["findings"]
        assert findings
        assert f"{findings} findings" in Path("searched/report.html").read_text("utf-8")

    def test_shipping_a_copy(self):
        printed = " ".join(follow("docs/compare.md")["compare"].split())
        (shown,) = blocks("docs/compare.md", "text")
        for row in shown.splitlines():
            assert " ".join(row.split()[:2]) in printed

    def test_finding_the_fault(self):
        assert "QuantizeLinear" in follow("docs/diagnose.md")["blame"]
        assert summary("brighter")["counts"]["levels"]["clear"]

    def test_mending_a_copy(self):
        assert "Wrote int8_to_ship.onnx" in follow("docs/mend.md")["mend"]

    def test_auditing_a_vendor(self):
        assert "No trigger" in follow("docs/audit.md")["backdoor"]
        assert summary("vendor")["counts"]["findings"]

    def test_comparing_frameworks_and_the_python_example(self):
        follow("docs/frameworks.md")
        assert summary("frameworks")["counts"]["findings"]
        (example,) = blocks("docs/api.md", "python")
        exec(example, {})
        assert summary("api-2")["counts"]["findings"]

    def test_each_gate_passes_only_the_faithful_copy(self):
        assert list(follow("docs/ci.md")) == ["compare", "run"]
        for _, *words in commands("docs/ci.md"):
            words = [word.replace("faithful", "spoiled").replace("gate", "shut") for word in words]
            assert cli(*words).exit_code == 1

    def test_coverage(self):
        assert "tensorflow" in follow("docs/coverage.md")["coverage"]


@every_page
def test_every_flag_exists(page):
    flags = {
        name: {flag for parameter in command.params for flag in parameter.opts}
        for name, command in get_command(app).commands.items()
    }
    for program, name, *words in filter(lambda each: each[1:], commands(page, "console")):
        if program == "dxonnx":
            assert {word for word in words if word.startswith("--")} <= flags[name]
    assert set(re.findall(r"`(--[a-z0-9-]+)", text_of(page))) <= set().union(*flags.values())


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(path), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]


def test_the_readme_leads_to_every_page():
    pages = [page.relative_to(ROOT).as_posix() for page in MANUAL[1:]]
    assert [page for page in pages if page not in text_of(MANUAL[0])] == []


def test_every_config_key_is_in_the_reference():
    text = text_of("docs/config.md")
    tables = Config.model_json_schema()["$defs"].values()
    assert [key for table in tables for key in table["properties"] if f"`{key}`" not in text] == []


def test_every_oracle_and_constraint_is_in_the_reference():
    assert [kind for kind in KINDS if f"`{kind}`" not in text_of("docs/kinds.md")] == []
    text = text_of("docs/constraints.md") + text_of("docs/text.md") + text_of("docs/audio.md")
    assert [name for name in constraint_types() if f"| `{name}:" not in text] == []
