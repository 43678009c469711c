"""The everyday change of a prompt."""

import re

import numpy as np

from dxonnx.bindings.encoders.chat import ROLE_LINE
from dxonnx.inputs.base.everyday import Changed, EverydayChange
from dxonnx.inputs.text.constraints.base import edited, random_edits
from dxonnx.inputs.text.constraints.style import STYLES, style_sites
from dxonnx.inputs.text.constraints.typo import typo_sites
from dxonnx.inputs.text.space import text_batch
from dxonnx.portable.arrays import Array

# A generator goes on from a prompt's very end, where even a space changes what is asked of it.
_LAST_WORDS = re.compile(r"(?:\s+\S+){0,2}\s*\Z")
_REACH = 200  # characters before the end; a long prompt's last lines decide what follows


def _reworded(seed: Array, rng: np.random.Generator) -> Changed:
    """Of a chat, it changes the last message."""
    text = seed[0]
    start = max([0, *(role.end() for role in ROLE_LINE.finditer(text))])
    start = max(start, len(text) - 2 * _REACH)
    body = text[start:]
    ending = _LAST_WORDS.search(body)
    end = ending.start() if ending else 0
    kinds = [typo_sites(body), *(style_sites(body, [STYLES[k]]) for k in ("spacing", "case"))]
    kinds = [[s for s in sites if end - _REACH <= s.start and s.stop <= end] for sites in kinds]
    if not (kinds := list(filter(None, kinds))):
        return Changed(seed)
    edits = random_edits(kinds[rng.integers(len(kinds))], 1, rng)
    return Changed(text_batch([text[:start] + edited(body, edits)])[0])


# Each prompt gets one change of the three, since each costs a call of every model.
REWORDING = EverydayChange(
    "typo", "one slip of spelling, spacing or case, ahead of the last two words", _reworded
)
