"""What typos and changes of style may do to a text, and what they must leave alone."""

import re
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dxonnx.inputs.registry import everyday_changes, make_constraint, make_domain
from dxonnx.inputs.text.constraints.base import edited
from dxonnx.inputs.text.constraints.typo import slips
from dxonnx.inputs.text.space import TextSpace, text_batch
from dxonnx.inputs.text.view import stretches

DOMAIN = make_domain(TextSpace())
FREE = ["great", "Film", "café", "cafe\u0301s", "фильм", "ταινία", "فيلم", "फ़िल्में", "好", "영화관"]
NUMBERS = ["42", "3.5", "1,000", "10th", "seven", "Twenty", "三", "٣", "½", "mp3"]
NEGATIONS = ["never", "Nothing", "without", "NOT", "nicht", "никогда", "不", "नहीं", "ليس", "ain't"]
OTHER = ["👩‍👩‍👧", "<b>", "https://example.org/page", "ですか", "\u202e", ",", '"', "?"]
PIECES = st.lists(st.sampled_from(FREE + NUMBERS + NEGATIONS + OTHER), min_size=1, max_size=9)
# `st.text` first builds a table of all Unicode, which takes seconds.
CODE_POINTS = st.integers(0, 0x24F) | st.integers(0, 0xD7FF) | st.integers(0xE000, 0x2FFFF)
TEXTS = st.lists(CODE_POINTS.map(chr), max_size=40).map("".join)
GAPS = st.sampled_from([" ", "  ", "\t", "\r\n", "\u00a0"])


def changed(spec, seed, rng=0):
    constraint = make_constraint(spec, DOMAIN)
    return constraint.sample(text_batch([seed]), np.random.default_rng(rng))[0, 0]


def measure(spec, seed, text):
    return make_constraint(spec, DOMAIN).measure(*text_batch([seed, text]), [])


def variants(spec, seed):
    sites = make_constraint(spec, DOMAIN).sites(seed)
    return {edited(seed, {site: new}) for site in sites for new in site.spellings()}


@given(PIECES, GAPS, st.integers(0, 99))
def test_typos_touch_two_free_words_and_no_other_byte(pieces, gap, rng):
    seed = gap.join(pieces)
    text = changed("typo:max=2", seed, rng)
    pairs = [pair for pair in zip(pieces, text.split(gap), strict=True) if pair[0] != pair[1]]
    assert len(pairs) == min(2, sum(piece in FREE for piece in pieces))
    for old, new in pairs:
        assert old in FREE and new[0] == old[0] and abs(len(old) - len(new)) <= 3
        assert not unicodedata.category(new[0]).startswith("M")
    assert measure("typo:max=2", seed, text).size == len(pairs)


@given(PIECES, GAPS, st.integers(0, 99))
def test_style_keeps_every_letter_number_and_negation(pieces, gap, rng):
    seed = gap.join(pieces)
    text = changed("style:max=9", seed, rng)
    assert re.sub(r"\W", "", text).lower() == re.sub(r"\W", "", seed).lower()
    for piece in {*NUMBERS, *NEGATIONS, *OTHER[:5], "?"}:
        assert text.count(piece) == seed.count(piece)
    assert measure("style:max=9", seed, text) is not None


@settings(max_examples=60)
@given(TEXTS, st.sampled_from(["typo:max=2", "style"]), st.integers(0, 99))
def test_any_text_can_be_edited_measured_and_shown(seed, spec, rng):
    text = changed(spec, seed, rng)
    assert measure(spec, seed, text) is not None
    assert [each for each in text if each.isnumeric()] == [c for c in seed if c.isnumeric()]
    pairs = stretches(seed, text)
    assert ["".join(pair[side] for pair in pairs) for side in (0, 1)] == [seed, text]


def test_slips_are_those_of_a_keyboard():
    assert {"grwat", "graet", "grat", "greatt", "gtreat"} <= set(slips("great"))
    assert not {"grpat", "reat", "treat", "rgeat", "grt"} & set(slips("great"))
    assert "фмльм" in slips("фильм") and slips("of") == ()


def test_a_slip_makes_no_negation_or_number():
    assert "not" not in slips("note") and "nor" not in slips("noir") and "ten" not in slips("teen")


@pytest.mark.parametrize("seed", ["does n't", "does n t", "doesn\u2019t", "n'est"])
def test_a_negation_in_any_spelling_takes_no_typo(seed):
    assert variants("typo", seed) == set()


@pytest.mark.parametrize(
    "text",
    [
        "teh flim wsa not great",  # three words
        "the fiilmm was not great",  # two slips in one
        "the movie was not great",
        "the film was nto great",
        "the film was not great ",
    ],
)
def test_other_changes_are_not_two_typos(text):
    assert measure("typo:max=2", "the film was not great", text) is None


def test_a_change_is_put_into_words():
    change = measure("typo:max=2", "a fine fine film", "a fine fien flm")
    assert (change.size, change.text) == (2, "'fine' → 'fien', 'film' → 'flm'")


@pytest.mark.parametrize(
    ("seed", "text"),
    [
        ("I do not know", "I don't know"),
        ("Don't go", "Do not go"),
        ("it does n't work", "it doesn't work"),
        ("they're here", "they\u2019re here"),
        ("a fine film", "a FINE film"),
        ("a fine film", "a fine film."),
        ("a fine film.", "a fine film"),
        ("fine, I think", "fine I think"),
        ("a fine film", "a  fine film"),
        ('a "fine" film', 'a “fine" film'),
        ("well...", "well…"),
    ],
)
def test_style_has_each_kind_of_edit(seed, text):
    assert text in variants("style", seed) and measure("style", seed, text).size == 1


@pytest.mark.parametrize(
    ("seed", "text"),
    [
        ("no, good", "no good"),
        ("is it good?", "is it good"),
        ("in the US", "in the us"),
        ("1, 2", "1 2"),
        ("it's gone", "it is gone"),
        ("yes it is", "yes it's"),
        ("a fine film", "a fien film"),
    ],
)
def test_style_leaves_the_meaning_alone(seed, text):
    assert measure("style", seed, text) is None


def test_everyday_changes_change_the_spelling_alone():
    seed = "The film isn't great, and it runs for 140 minutes."
    for change in everyday_changes(DOMAIN, None):
        text = change.apply(text_batch([seed]), np.array([0]))[0][0, 0]
        assert text != seed and " 140 " in text and re.search("n.t", text)
