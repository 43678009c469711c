"""`typo:max=2`: one keyboard slip in each of at most `max` words."""

import unicodedata
from functools import lru_cache, partial

from dxonnx.inputs.text.constraints.base import Site, TextConstraint
from dxonnx.inputs.text.constraints.words import (
    APOSTROPHES,
    is_ideograph,
    is_mark,
    is_protected,
    words,
)

_KEYBOARDS = (
    ("qwertyuiop", "asdfghjkl", "zxcvbnm"),
    ("йцукенгшщзхъ", "фывапролджэ", "ячсмитьбю"),
    (" ςερτυθιοπ", "ασδφγηξκλ", "ζχψωβνμ"),
)
_SHORTEST, _LONGEST = 3, 40  # letters; a slip in a shorter word mostly makes another word
# These scripts put no spaces between words, so a negation cannot be told from its neighbours.
_UNSPACED = ("HIRAGANA", "KATAKANA", "HALFWIDTH", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


def _neighbours() -> dict[str, str]:
    """Each row of a keyboard lies half a key to the right of the one above it."""
    keys = {}
    for rows in _KEYBOARDS:
        at = {(y, 2 * x + y): key for y, row in enumerate(rows) for x, key in enumerate(row)}
        for (y, x), key in at.items():
            around = [(y, x - 2), (y, x + 2), *((y + i, x + j) for i in (-1, 1) for j in (-1, 1))]
            keys[key] = "".join(at.get(place, "") for place in around).replace(" ", "")
    return keys | {key.upper(): near.upper() for key, near in keys.items()}


_NEIGHBOURS = _neighbours()


class Typo(TextConstraint):
    summary = "Keyboard slips"
    unit = "typos"
    default_edits = 2

    def sites(self, seed: str) -> list[Site]:
        return typo_sites(seed)


def typo_sites(text: str) -> list[Site]:
    return [
        Site(word.start, word.stop, partial(slips, word.text))
        for word in words(text)
        if not word.is_protected and len(word.text) <= _LONGEST and slips(word.text)
    ]


@lru_cache(2**14)
def slips(word: str) -> tuple[str, ...]:
    """A letter is dropped, doubled or swapped with the next, or a key beside it is struck instead
    or as well. The first letter stays, since readers know a word by it."""
    scripts = [unicodedata.name(char, "") for char in word]
    if any(name.startswith(_UNSPACED) for name in scripts):
        return ()
    letters = _letters(word)
    found = []
    # Here one sign is a syllable or a word, so only a doubled one keeps the sense.
    if is_ideograph(word[0]) or any(name.startswith("HANGUL") for name in scripts):
        found.append(word + letters[-1] if len(word) == len(letters) else word)
    elif sum(letter not in APOSTROPHES for letter in letters) >= _SHORTEST:
        for at, letter in enumerate(letters):
            if letter in APOSTROPHES:
                continue
            before, after = "".join(letters[:at]), "".join(letters[at + 1 :])
            near = _NEIGHBOURS.get(letter, "")
            struck = [letter * 2, *(letter + key for key in near)]
            if at:
                struck += ["", *near, *(key + letter for key in near)]
            found += [before + each + after for each in struck]
            if at and after and after[0] not in APOSTROPHES:
                found.append(before + letters[at + 1] + letter + "".join(letters[at + 2 :]))
    return tuple(each for each in dict.fromkeys(found) if each != word and not is_protected(each))


def _letters(word: str) -> list[str]:
    """Each letter with its accents, which are never parted from it."""
    letters: list[str] = []
    for char in word:
        if letters and is_mark(char):
            letters[-1] += char
        else:
            letters.append(char)
    return letters
