"""The words of a text in any script, and those that no edit may touch or make."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

APOSTROPHES = "'\u2019"

_NEGATIONS = """
    no not never none nor neither nothing nobody nowhere noone non nope cannot without hardly
    barely scarcely seldom rarely nt aint arent cant couldnt didnt doesnt dont hadnt hasnt havent
    isnt mustnt neednt shant shouldnt wasnt werent wont wouldnt
    nicht nichts nie niemals niemand nein kein keine keinem keinen keiner keines ohne weder kaum
    niet niets nooit geen zonder inte ikke aldrig aldri ingen utan uden uten
    ne pas jamais rien aucun aucune ni sans guère nunca jamás nada nadie ningún ninguno ninguna
    sin tampoco não nem nenhum nenhuma ninguém sem mai niente nulla nessun nessuno nessuna senza
    nigdy nic bez değil yok hiç asla δεν μην μη όχι ποτέ χωρίς ούτε
    не нет ни без никогда ничего ничто никто нельзя нигде ні немає ніколи
    لا ليس ليست لم لن ما غير بدون ولا نه نیست نہیں לא אין בלי ולא नहीं न मत बिना
"""
_NUMBERS = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety
    hundred thousand million billion trillion dozen hundreds thousands millions billions dozens
    half quarter once twice first second third fourth fifth sixth seventh eighth ninth tenth
"""
NEGATIONS, NUMBERS = frozenset(_NEGATIONS.split()), frozenset(_NUMBERS.split())
_NEGATING_SIGNS = frozenset("不没沒无無非未别別否莫勿안못않없아")  # anywhere in a word
_COUNTING_SIGNS = frozenset("两兩半")  # Unicode gives the other numerals a value

# A negation may be split as in "ca n't" or "does n t", and then its first part belongs to it.
_SPLIT_NEGATION = re.compile(rf" ?(n[ {APOSTROPHES}]t|[ {APOSTROPHES}]t)\b", re.IGNORECASE)
_NEGATING_AFFIX = re.compile(rf"n[{APOSTROPHES}]t|^n[{APOSTROPHES}]", re.IGNORECASE)
# Anything with a digit in it, an address, a handle, a tag or an identifier.
_CODE = re.compile(r"\d|://|^www\.|[@#_<>\\]|&\w+;")


class Word(NamedTuple):
    start: int
    stop: int
    text: str
    is_protected: bool


def is_ideograph(char: str) -> bool:
    return unicodedata.name(char, "").startswith("CJK")


def is_mark(char: str) -> bool:
    """Whether it belongs to the letter before it, as an accent or a joiner does."""
    return unicodedata.category(char)[0] == "M" or char in "\u200c\u200d"


def is_negation(word: str) -> bool:
    plain = unicodedata.normalize("NFC", word).lower()
    return (
        plain in NEGATIONS
        or _NEGATING_AFFIX.search(plain) is not None
        or not _NEGATING_SIGNS.isdisjoint(plain)
    )


def is_number(word: str) -> bool:
    return (
        word.lower() in NUMBERS
        or any(map(str.isnumeric, word))
        or not _COUNTING_SIGNS.isdisjoint(word)
    )


def is_protected(word: str) -> bool:
    return is_negation(word) or is_number(word)


def codes(text: str) -> list[tuple[int, int]]:
    """The stretches between spaces that are not prose. Ideographs end one as a space would."""
    chunks = re.finditer(r"[^\s\u3001\u3002\u3400-\u9fff]+", text)
    return [chunk.span() for chunk in chunks if _CODE.search(chunk[0])]


def words(text: str) -> list[Word]:
    """Runs of letters, with the apostrophes between them. Each ideograph is a word."""
    in_code = {at for start, stop in codes(text) for at in range(start, stop)}
    found = []
    for start, stop in _runs(text):
        word = text[start:stop]
        is_split = _SPLIT_NEGATION.match(text, stop) is not None
        found.append(Word(start, stop, word, start in in_code or is_split or is_protected(word)))
    return found


def _runs(text: str) -> Iterator[tuple[int, int]]:
    at = 0
    while at < len(text):
        start, at = at, at + 1
        if not text[start].isalpha():
            continue
        is_alone = is_ideograph(text[start])
        while at < len(text) and (is_mark(text[at]) or (not is_alone and _continues(text, at))):
            at += 1
        yield start, at


def _continues(text: str, at: int) -> bool:
    letter = text[at + 1 : at + 2] if text[at] in APOSTROPHES else text[at]
    return letter.isalpha() and not is_ideograph(letter)
