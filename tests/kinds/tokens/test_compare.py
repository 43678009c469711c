"""`compare` on tiny decoders: the figures, the verdicts and the faults of exports."""

import numpy as np
import pytest
from scipy.special import log_softmax
from tokenizers import Tokenizer

import dxonnx
from dxonnx.cli.comparison import show_in_full
from dxonnx.portable.decoders.tokens import log_probabilities
from dxonnx.portable.oracles.tokens import divergence
from dxonnx.store.reader import RunFolder
from tests.builders import cli, session
from tests.kinds.tokens.decoders import PROMPTS, write_decoder, write_files

COPIES = {
    "same": {},
    "no_cache": {"cache": False},
    "last": {"fault": "last"},
    "near": {"noise": 0.01},
    "dynamic": {"fault": "dynamic"},
    "far": {"noise": 0.4},
    "nan": {"fault": "nan"},
}
FAULTS = {
    "cache": ("cache", "cache"),
    "mask": ("mask ignored", "padding"),
    "positions": ("positions", "padding"),
    "length": ("length", "size"),
    "causal": ("causal mask", "cache"),
    "random": ("random", "repeat"),
}


def compare(folder, out, copies, reference="reference.onnx", seeds=PROMPTS, **settings):
    paths = [write_decoder(folder / f"{name}.onnx", **keys) for name, keys in copies.items()]
    found = dxonnx.compare(folder / reference, *paths, seeds=seeds, out=out, settings=settings)
    return {each["name"]: each for each in found["candidates"]}


@pytest.fixture(scope="module")
def compared(folder):
    return compare(folder, folder / "compared", COPIES)


def plain_steps(opened, prompt, text=None, tokens=16, end=0):
    """A whole call for each token, with neither a cache nor a batch."""
    ids, steps = list(prompt), []
    for step in range(len(text) if text else tokens):
        fed = {"input_ids": [ids], "attention_mask": [[1] * len(ids)]}
        logits = opened.run(["logits"], fed | {"position_ids": [[*range(len(ids))]]})[0]
        steps.append(log_softmax(logits[0, -1].astype(float)))
        ids.append(text[step] if text else int(steps[-1].argmax()))
        if ids[-1] == end:
            break
    return ids[len(prompt) :], np.array(steps)


def plain_measures(folder, prompts, noise, **keys):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    reference, copy = (
        session(write_decoder(folder / "plain.onnx", cache=False, noise=each))
        for each in (0, noise)
    )
    apart, same, parting, surprise = [], [], [], []
    for prompt in (tokenizer.encode(each).ids for each in prompts):
        text, own = plain_steps(reference, prompt, **keys)
        other = plain_steps(copy, prompt, text, **keys)[1]
        apart += list((np.exp(own) * (own - other)).sum(axis=1))
        same += (agreed := list(other.argmax(axis=1) == text))
        parting.append([*agreed, False].index(False))
        surprise += [(-a[at], -b[at]) for a, b, at in zip(own, other, text, strict=True)]
    before, after = np.exp(np.mean(surprise, axis=0))
    return len(apart), {
        "kl": np.mean(apart),
        "kl_p95": np.percentile(apart, 95, method="inverted_cdf"),
        "kl_max": max(apart),
        "same_top_token": np.mean(same),
        "first_divergence": np.mean(parting),
        "perplexity_change": after / before - 1,
    }


def test_verdicts(compared):
    assert {name: each["verdict"] for name, each in compared.items()} == {
        "same": "same",
        "no_cache": "same",
        "last": "same",
        "near": "close",
        "dynamic": "close",
        "far": "differs",
        "nan": "broken",
    }
    assert not any(each["causes"] for each in compared.values())
    names = [each["name"] for each in compared["near"]["conditions"]]
    assert names == ["unchanged", "typo", "repeat", "cache", "padding", "size"]


def test_measures_are_those_of_a_plain_script(folder, compared):
    expected, found = plain_measures(folder, PROMPTS, 0.01)[1], compared["near"]["measures"]
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=0.006)


def test_the_reference_stops_at_its_end_token_or_after_so_many_tokens(folder, tmp_path):
    opened = session(write_decoder(tmp_path / "plain.onnx", cache=False))
    prompt = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(PROMPTS[0]).ids
    end = plain_steps(opened, prompt)[0][2]
    write_files(tmp_path, eos_token_id=[0, end])
    write_decoder(tmp_path / "reference.onnx")
    prompts, copies = PROMPTS[:12], {"far": COPIES["far"]}
    found = compare(tmp_path, tmp_path / "out", copies, seeds=prompts, oracle={"tokens": 6})
    count, expected = plain_measures(tmp_path, prompts, 0.4, tokens=6, end=end)
    assert count < 6 * 12
    assert found["far"]["measures"]["kl"] == pytest.approx(expected["kl"], rel=1e-3)


def test_the_terminal_gives_the_tokens_at_which_they_part_as_text(folder, compared, capsys):
    show_in_full(RunFolder(folder / "compared"))
    before, after = (each["token"] for each in compared["far"]["worst"][0]["continuations"])
    assert before != after and f"{before!r} → {after!r}" in capsys.readouterr().out


def test_each_fault_of_an_export_is_named_in_the_condition_that_shows_it(folder, tmp_path):
    copies = {name: {"fault": name} for name in FAULTS}
    copies["rounded_mask"] = {"fault": "mask", "noise": 0.01}
    found = compare(folder, tmp_path / "out", copies, seeds=PROMPTS[::5])
    for name, (kind, condition) in (FAULTS | {"rounded_mask": FAULTS["mask"]}).items():
        assert found[name]["verdict"] == "differs"
        assert [each["kind"] for each in found[name]["causes"]] == [kind]
        assert not next(c for c in found[name]["conditions"] if c["name"] == condition)["is_idle"]
    assert found["cache"]["measures"]["kl"] > 0.1  # so it was fed token by token
    assert cli("verify", tmp_path / "out").exit_code == 0


def test_a_fault_of_the_reference_is_not_held_against_a_copy(folder, tmp_path):
    write_decoder(folder / "late.onnx", fault="cache")
    found = compare(folder, tmp_path / "a", {"same": {}}, "late.onnx", PROMPTS[:10])
    assert [(c["kind"], c["of_reference"]) for c in found["same"]["causes"]] == [("cache", True)]
    write_decoder(folder / "unmasked.onnx", fault="mask")
    copies = {"same": {}, "mask": {"fault": "mask"}}
    found = compare(folder, tmp_path / "b", copies, "unmasked.onnx", PROMPTS[::6])
    assert [each["verdict"] for each in found.values()] == ["same", "same"]
    pairs = RunFolder(tmp_path / "b").manifest.comparison.pairs
    assert "The reference goes astray when called in a left-padded batch" in pairs[0].calls
    assert "Both go astray" in pairs[1].calls


def test_worst_seeds_hold_both_continuations_from_where_they_part(folder, compared):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    worst = compared["near"]["worst"][0]
    prompt = tokenizer.encode(PROMPTS[worst["seed"]]).ids
    for noise, own in zip((0, 0.01), worst["continuations"], strict=True):
        path = write_decoder(folder / "plain.onnx", cache=False, noise=noise)
        text = tokenizer.decode(plain_steps(session(path), prompt)[0], False)
        assert own["shared"] + own["token"] + own["rest"] == text
    first, second = worst["continuations"]
    assert first["shared"] == second["shared"]
    assert first["token"] != second["token"]


def test_a_small_divergence_keeps_its_digits():
    rng = np.random.default_rng(0)
    first = rng.normal(-80, 4, (8, 5000)).astype(np.float32)
    for noise in (3e-4, 1e-2, 3):
        second = first + rng.normal(0, noise, first.shape).astype(np.float32)
        own, other = (log_softmax(each.astype(float), axis=1) for each in (first, second))
        found = divergence(log_probabilities(first), log_probabilities(second))
        assert found == pytest.approx((np.exp(own) * (own - other)).sum(axis=1), rel=0.01)


def test_a_token_that_is_ruled_out_breaks_nothing():
    scores = log_probabilities(np.array([[0, -np.inf, 0], [0, np.inf, 0], [0, np.nan, 0]]))
    assert divergence(scores[0], scores[0]) == 0
    assert np.isnan(scores[1:]).all()
