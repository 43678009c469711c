"""The commands in the README and the example in the API page, as they are written there."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import dxonnx
from dxonnx.config import Config
from tests.builders import cli

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "models/README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_walk_through(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = []
    for line in "".join(blocks("README.md", "sh")).splitlines():
        program, *words = shlex.split(line)
        words = [
            each
            for word in words
            for each in (sorted(Path().glob(word)) if "*" in word else [word])
        ]
        if program == "dxonnx":
            result = cli(*words)
            assert result.exit_code == 0, result.output
            ran.append(words[0])
        elif program == "python":
            subprocess.run([sys.executable, *words], check=True, capture_output=True)
    assert ran == ["demo", "init", "run", "verify"]
    counts = dxonnx.Run("audit").summary()["counts"]
    assert all(each["findings"] for each in counts["constraints"])
    assert f"{counts['findings']} findings" in Path("audit/report.html").read_text()

    (example,) = blocks("docs/api.md", "python")
    exec(example, {})
    assert dxonnx.Run("from-python").summary()["counts"]["seeds"] == 50


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]


def test_every_config_key_is_in_the_reference():
    text = (ROOT / "docs/config.md").read_text()
    tables = Config.model_json_schema()["$defs"].values()
    assert [key for table in tables for key in table["properties"] if f"`{key}`" not in text] == []
