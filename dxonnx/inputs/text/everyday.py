"""How texts differ from one writer to the next, and the slices of a set of texts."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dxonnx.inputs.base.everyday import Changed, EverydayChange, Slicer
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.constraints.domain import Domain
from dxonnx.inputs.text.constraints.base import Site, edited, random_edits
from dxonnx.inputs.text.constraints.style import STYLES, style_sites
from dxonnx.inputs.text.constraints.typo import typo_sites
from dxonnx.inputs.text.constraints.words import is_negation, words
from dxonnx.inputs.text.space import text_batch
from dxonnx.portable.arrays import Array

_WORDS_PER_EDIT = 10  # a long text has as many slips to the line as a short one
_LENGTHS = ((0, 8), (9, 16), (17, 32), (33, 128))  # words


def text_changes(domain: Domain, seeds: Seeds) -> list[EverydayChange]:
    """Case and spacing go with punctuation, since alone they are lost on many tokenizers."""
    punctuation = partial(style_sites, kinds=[STYLES["contractions"], STYLES["punctuation"]])
    style = partial(style_sites, kinds=STYLES.values())
    return [
        EverydayChange("typo", "a keyboard slip in one word of ten", partial(_edit, typo_sites, 1)),
        EverydayChange(
            "punctuation",
            "another mark, quote or contraction for every ten words",
            partial(_edit, punctuation, 1),
        ),
        EverydayChange(
            "style",
            "three changes of case, spacing or punctuation for every ten words",
            partial(_edit, style, 3),
        ),
    ]


def _edit(
    sites: Callable[[str], list[Site]], rate: int, seed: Array, rng: np.random.Generator
) -> Changed:
    text = seed[0]
    count = rate * max(1, round(len(words(text)) / _WORDS_PER_EDIT))
    return Changed(text_batch([edited(text, random_edits(sites(text), count, rng))])[0])


def text_slicer(domain: Domain, seeds: Seeds) -> Slicer:
    return _slices


def _slices(batch: Array) -> dict[str, Array]:
    texts = batch[:, 0].tolist()
    found = [words(text) for text in texts]
    counts, longest = np.array([len(each) for each in found]), _LENGTHS[-1][1]
    slices = {f"texts of {a} to {b} words": (a <= counts) & (counts <= b) for a, b in _LENGTHS}
    flags = {
        f"texts of over {longest} words": counts > longest,
        "texts with a negation": [any(is_negation(w.text) for w in each) for each in found],
        "texts with digits": [any(map(str.isdigit, text)) for text in texts],
        "texts with capitals": [text != text.lower() for text in texts],
        "texts with characters outside ASCII": [not text.isascii() for text in texts],
    }
    return slices | {name: np.array(each, bool) for name, each in flags.items()}
