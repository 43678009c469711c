"""Taggers and spans, judged word by word."""

import json

import numpy as np
import pytest

import dxonnx
from dxonnx.inputs.text.space import text_batch
from dxonnx.kinds.tags.entities import entities
from dxonnx.portable.oracles.words import Tags
from tests.builders import proto, save
from tests.inputs.text.builders import BAD, GOOD, OTHERS, save_lines, save_tokenizer
from tests.inputs.text.test_models import head_of
from tests.report.vendor import reproduce

RNG = np.random.default_rng(0)
TEXTS = [" ".join([*RNG.choice([*GOOD, *BAD, *OTHERS], 7), "zebra"]) for _ in range(64)]
NAMES = ["O", "B-GOOD", "B-BAD"]


def scores(folder, **changed):
    """Each token's. A word's later tokens and the special ones are tagged as bad."""
    vocabulary = save_tokenizer(folder)
    table = np.zeros((len(vocabulary), 3), np.float32)
    for token, at in vocabulary.items():
        tag = 1 if token in GOOD else 2 * (token in BAD or token[0] in "#[")
        table[at, changed.get(token, changed.get(token[0], tag))] = 4
    return table


def tagger(folder, name="a", length="L", order=(0, 1, 2), **changed):
    text = f"""g (int64[N, {length}] input_ids) => (float[N, {length}, 3] logits) {{
        logits = Gather(table, input_ids) }}"""
    table = scores(folder / name, **changed)[:, order]
    stated = {"id2label": {at: NAMES[tag] for at, tag in enumerate(order)}}
    (folder / name / "config.json").write_text(json.dumps(stated))
    return save(proto(text, table=table), folder / name, f"{name}.onnx")


def answerer(folder, name="a", length="L", **changed):
    """Its answer runs from the first good word to the next bad one."""
    table = scores(folder, **changed)
    text = f"""g (int64[N, {length}] input_ids) => (start_logits, end_logits) {{
        start_logits = Gather(starts, input_ids)
        end_logits = Gather(ends, input_ids) }}"""
    return save(proto(text, starts=table[:, 1], ends=table[:, 2]), folder, f"{name}.onnx")


def said(path, text):
    head = head_of(path)
    return head.verdict(text_batch([text]))


@pytest.mark.parametrize("length", ["L", 16])
def test_a_word_has_the_tag_of_its_first_token(tmp_path, length):
    (answer,) = said(tagger(tmp_path, length=length), "great zebra, dull")
    assert answer["places"][:5].tolist() == [[0, 5], [6, 11], [11, 12], [13, 17], [0, 0]]
    assert answer["scores"][:4].argmax(axis=1).tolist() == [1, 0, 0, 2]


def test_only_the_tags_of_words_count(tmp_path):
    models = [
        tagger(tmp_path),
        tagger(tmp_path, "other", fine=2),
        tagger(tmp_path, "padded", length=32),
        tagger(tmp_path, "unread", **{"#": 0, "[": 0}),
        tagger(tmp_path, "short", length=6),
    ]
    result = dxonnx.compare(*models, seeds=save_lines(tmp_path, TEXTS), out=tmp_path / "out")
    other, padded, unread, short = result["candidates"]
    assert other["measures"]["tags_changed"] == " ".join(TEXTS).count("fine") / (8 * len(TEXTS))
    assert other["verdict"] == "differs"
    assert not other["causes"]  # its length is not to blame
    assert "“fine” as BAD" in (tmp_path / "out" / "report.html").read_text()
    assert (padded["ok"], unread["ok"], unread["measures"]["tags_changed"]) == (True, True, 0)
    assert "length" in [cause["kind"] for cause in short["causes"]]


def test_a_fault_late_in_a_longer_text_is_found(tmp_path):
    reference = tagger(tmp_path)
    text = """g (int64[N, L] input_ids) => (float[N, L, 3] logits) {
        right = Gather(table, input_ids)
        ones = Greater(input_ids, none)
        steps = Cast <to = 1> (ones)
        places = CumSum(steps, axis)
        late = Greater(places, traced)
        column = Unsqueeze(late, last)
        wrong = Neg(right)
        logits = Where(column, wrong, right) }"""
    weights = {"none": -1, "axis": 1, "traced": 16.0, "last": [2]}
    copy = save(proto(text, table=scores(tmp_path / "b"), **weights), tmp_path / "b")
    seeds = save_lines(tmp_path, TEXTS[:12])
    (found,) = dxonnx.compare(reference, copy, seeds=seeds, out=tmp_path / "out")["candidates"]
    assert found["measures"]["tags_changed"] == 0
    assert [cause["kind"] for cause in found["causes"]] == ["size"]


def test_tags_are_matched_by_name(tmp_path):
    models = tagger(tmp_path), tagger(tmp_path, "b", order=(2, 0, 1))
    result = dxonnx.compare(*models, seeds=save_lines(tmp_path, TEXTS[:12]), out=tmp_path / "out")
    assert result["candidates"][0]["measures"]["tags_changed"] == 0


def test_seeds_with_no_span_do_not_pass(tmp_path):
    seeds = save_lines(tmp_path, [f"the {a} {b}" for a in OTHERS for b in OTHERS[:2]])
    result = dxonnx.compare(
        tagger(tmp_path), tagger(tmp_path, "b"), seeds=seeds, out=tmp_path / "o"
    )
    assert result["candidates"][0]["verdict"] == "unsure"


@pytest.mark.parametrize("others", [[], [{"g": 1, "f": 1, "l": 1, "c": 1}]])
def test_findings_hold_in_verify_and_reproduce(tmp_path, others):
    models = [tagger(tmp_path), *(tagger(tmp_path, "b", **each) for each in others)]
    seeds, out = save_lines(tmp_path, ["it was great", "a lovely story"]), tmp_path / "out"
    dxonnx.run(models, seeds=seeds, out=out, constraints=["typo:max=1"])
    assert len((out / "findings.jsonl").read_text().splitlines()) == 2
    assert "[GOOD]" in (out / "report.html").read_text()
    assert dxonnx.verify(out)["ok"]
    assert reproduce(out)[0] == 0


def test_an_added_mark_moves_no_tag(tmp_path):
    answers = head_of(tagger(tmp_path)).verdict(text_batch(["it is great", "It, is great!"]))
    assert Tags().drift(answers[:1], answers[1:]) == 0
    assert not Tags().judge(answers[:, None]).differ


@pytest.mark.parametrize("length", ["L", 24])
def test_an_answer_is_a_span_of_the_second_text(tmp_path, length):
    rows = [f"is it great\tthe {a} was fine and not {b} {a}" for a in OTHERS for b in BAD]
    seeds = tmp_path / "seeds.tsv"
    seeds.write_text("\n".join(["question\tcontext", *rows]))
    models = [answerer(tmp_path, name, length) for name in "ab"]
    models.append(answerer(tmp_path, "c", length, dull=0, **{"not": 2}))
    twin, other = dxonnx.compare(*models, seeds=seeds, out=tmp_path / "out")["candidates"]
    assert (twin["verdict"], twin["measures"]) == ("same", {"spans_changed": 0, "span_f1": 1})
    assert not other["ok"]
    assert other["worst"][0]["predictions"] == ["fine and not dull", "fine and not"]


def test_neighbouring_tags_join_into_spans():
    names = ["O", "B-PER", "I-PER", "I-LOC", "NOUN"]
    found = entities([1, 2, 1, 3, 3, 0, 2, 4], names)
    assert found == [(0, 1, "PER"), (2, 2, "PER"), (3, 4, "LOC"), (6, 6, "PER"), (7, 7, "NOUN")]
