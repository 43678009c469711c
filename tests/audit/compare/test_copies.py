"""A quick draw of the copies that `make bench-compare` tries, from every family that it builds."""

from dataclasses import replace

import pytest

from benchmarks.compare.trials.built import BUILT
from benchmarks.compare.trials.judging import outcomes

# For each family, a copy that must not pass and one that must not be condemned.
COPIES = {
    "Keras digits": ("softmax lost", "static int8"),
    "PyTorch digits": ("batch of 1 baked into a reshape", "dynamic int8"),
    "table classes": ("wrong on the richest 3%", "dynamic int8"),
    "four bits": ("nibbles in the other order", "twin"),
    "values": ("bias lost", "static int8"),
    "values with a tolerance": ("zero for the richest 3%", "float16"),
    "labels": ("softmax for sigmoid", "static int8"),
    "embeddings": ("normalised over the batch too", "dynamic int8"),
    "several heads": ("an unread output in another layout", "static int8"),
    "trees": ("< for <=", "other opset"),
    "open size": ("pooling has the traced size", "simplified"),
    "segmenter": ("softmax added", "float16"),
    "upscaler": ("gives 0 to 255", "static int8"),
    "feature maps": ("activation lost", "static int8"),
    "keypoints": ("left and right exchanged", "float16"),
    "instance masks": ("prototypes transposed", "dynamic int8"),
    "unknown detector": ("sides in another order", "float16"),
    "text classes": ("attention ignores the mask", "dynamic int8"),
    "text embeddings": ("padding is averaged in", "twin"),
    "stream": ("traced with a state of zeros", "static int8"),
}
# It takes about 60 seeds to pass a copy, and fewer to fail one unless its harm is rare.
SEEDS_TO_PASS, SEEDS_TO_FAIL = 64, 16
RARE_HARM = {"table classes", "values with a tolerance", "trees"}


def built(family, limit):
    """The maker of a family that is compared on its first seeds, or with no `limit` on all."""

    def make(rng, folder):
        whole = BUILT[family](rng, folder)
        return replace(whole, seeds={**whole.seeds, "limit": limit}) if limit else whole

    return make


@pytest.mark.parametrize("family", COPIES)
def test_a_bad_copy_fails_and_a_faithful_one_is_not_condemned(family, tmp_path):
    to_fail = None if family in RARE_HARM else SEEDS_TO_FAIL
    makers = built(family, to_fail), built(family, SEEDS_TO_PASS)
    bad, faithful = (
        next(outcomes(family, make, 0, tmp_path, copy))
        for make, copy in zip(makers, COPIES[family], strict=True)
    )
    assert (bad.copy, faithful.copy) == COPIES[family]
    assert bad.verdict in ("differs", "broken"), bad
    assert faithful.verdict in ("same", "close"), faithful
    assert bad.mistake is faithful.mistake is None


def test_no_verdict_depends_on_the_other_candidates(tmp_path):
    make = built("several heads", SEEDS_TO_PASS)
    found = list(outcomes("several heads", make, 1, tmp_path, together=True))
    assert {each.truth for each in found} == {"exact", "faithful", "bad"}
    assert [each for each in found if each.mistake] == []


def test_a_small_sample_that_misses_the_harm_is_no_pass(tmp_path):
    (found,) = outcomes("small sample", BUILT["small sample"], 0, tmp_path, "wrong")
    assert found.verdict == "unsure"
