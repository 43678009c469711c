"""Tiny decoders through `run`, `verify`, the report and reproduce.py."""

import html

import pytest
from tokenizers import Tokenizer

from dxonnx.core.records.findings import Finding
from dxonnx.store.reader import RunFolder
from tests.builders import cli, session
from tests.kinds.tokens.decoders import write_decoder
from tests.kinds.tokens.test_compare import plain_steps
from tests.report.vendor import SAME, reproduce


@pytest.fixture(scope="module")
def audit(folder):
    models = folder / "reference.onnx", write_decoder(folder / "noisy.onnx", noise=0.1)
    options = "--seeds", folder / "prompts.txt", "--limit", 8, "--out", folder / "run"
    result = cli("run", *models, *options, "--effort", 0.3)
    assert result.exit_code == 0, result.output
    return RunFolder(folder / "run")


def test_a_finding_is_a_prompt_with_other_next_tokens(folder, audit):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    sessions = [
        session(write_decoder(folder / "plain.onnx", cache=False, noise=noise))
        for noise in (0, 0.1)
    ]
    findings = list(audit.records(Finding))
    assert findings
    for finding in findings:
        prompt = tokenizer.encode(audit.input(finding.file)[0]).ids
        texts = [plain_steps(opened, prompt)[0] for opened in sessions]
        assert finding.predictions == [text[0] for text in texts]
        assert finding.predictions[0] != finding.predictions[1]
        written = [tokenizer.decode(text, skip_special_tokens=False) for text in texts]
        assert [each.text for each in finding.continuations] == written


def test_findings_hold_in_verify_and_for_a_vendor(audit):
    assert cli("verify", audit.path).exit_code == 0
    status, output = reproduce(audit.path)
    assert status == 0
    assert output.count(SAME) == 2


def test_the_report_shows_what_each_model_writes(audit):
    page = html.unescape((audit.path / "report.html").read_text("utf-8"))
    assert "noisy goes on" in page
    assert any(each.at_strongest.continuations[1].rest in page for each in audit.records(Finding))
