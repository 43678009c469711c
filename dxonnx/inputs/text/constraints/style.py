"""`style:max=3`: at most `max` changes of case, punctuation, spacing, quotes or contractions."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator

from dxonnx.inputs.text.constraints.base import Site, TextConstraint
from dxonnx.inputs.text.constraints.words import Word, codes, is_negation, words
from dxonnx.portable.text_format import SEPARATOR

_CURLY = "\u2019"
_NEGATED = "do does did is are was were has have had could should would"
_CONTRACTIONS = {
    **{f"{verb} not": f"{verb}n't" for verb in _NEGATED.split()},
    **{f"{who} are": f"{who}'re" for who in ("you", "we", "they")},
    **{f"{who} have": f"{who}'ve" for who in ("i", "you", "we", "they")},
    **{f"{who} will": f"{who}'ll" for who in ("i", "you", "he", "she", "it", "we", "they")},
    **{f"{who} is": f"{who}'s" for who in ("he", "she", "it", "that", "there", "what")},
    **{"will not": "won't", "cannot": "can't", "i am": "i'm"},
}
# "It's" may stand for "it has", so it is never written out.
_EXPANSIONS = {short: long for long, short in _CONTRACTIONS.items() if not short.endswith("'s")}
_PHRASES = "|".join([*_CONTRACTIONS, *_CONTRACTIONS.values()])
# Some corpora put a space in a contraction, as in "does n't" and "it 's".
_PHRASE = re.compile(
    r"(?<![\w'\u2019-])(?a:{})(?![\w'\u2019-])".format(
        re.sub("(n't|')", r" ?\1", _PHRASES).replace("'", f"['{_CURLY}]")
    ),
    re.IGNORECASE,
)
_SHORTEST_SHOUTED = 3  # letters; "us" and "it" are other words in capitals

_MARKS = {
    ".": ("!", "..."),
    "!": (".", "!!"),
    "...": ("…",),
    "…": ("...",),
    ";": (",",),
    "--": ("—", "–"),
    "—": ("--", "–"),
    "–": ("--", "—"),
    "。": ("\uff01",),
    "\uff01": ("。",),
    "\uff0c": (",",),
}
_QUOTES = {"“": '"', "”": '"', "„": '"', "\u2018": "'", _CURLY: "'", "``": '"', "''": '"'}
_MARK = re.compile(r"\.{2,}|!+|-{2,}|``|''|[.;,—–…。\uff01\uff0c]|[\"'“”„\u2018\u2019]")


class Style(TextConstraint):
    summary = "Case, punctuation, spacing, quotes or contractions"
    unit = "edits"
    default_edits = 3

    def sites(self, seed: str) -> list[Site]:
        return style_sites(seed, STYLES.values())


def style_sites(text: str, kinds: Collection["Kind"]) -> list[Site]:
    """Each text of a pair has its own beginning and end, and what lies between them stays."""
    sites, shift = [], 0
    for part in text.split(SEPARATOR):
        sites += [Site(s.start + shift, s.stop + shift, s.spellings) for s in _sites(part, kinds)]
        shift += len(part) + len(SEPARATOR)
    return sites


def _sites(text: str, kinds: Collection["Kind"]) -> list[Site]:
    """Where two sites overlap, that of the earlier kind is kept."""
    found, taken = words(text), {at for start, stop in codes(text) for at in range(start, stop)}
    sites = []
    for kind in kinds:
        for start, stop, spellings in kind(text, found):
            others = tuple(each for each in dict.fromkeys(spellings) if each != text[start:stop])
            if others and taken.isdisjoint(range(start, stop)):
                taken.update(range(start, stop))
                sites.append(Site(start, stop, _constant(others)))
    return sorted(sites)


def _constant(spellings: tuple[str, ...]) -> Callable[[], tuple[str, ...]]:
    return lambda: spellings


Choices = Iterator[tuple[int, int, Iterable[str]]]  # a stretch of the text, and its spellings
Kind = Callable[[str, list[Word]], Choices]


def _contractions(text: str, found: list[Word]) -> Choices:
    for match in _PHRASE.finditer(text):
        old = match[0]
        key = re.sub(" (?=n't|')", "", old.lower().replace(_CURLY, "'"))
        if key in _CONTRACTIONS:
            # "Yes, it is." cannot be contracted.
            is_final = not re.match(r" \w", text[match.end() : match.end() + 2])
            forms = [] if is_final and "not" not in key else [_CONTRACTIONS[key]]
        else:
            forms = [key, *filter(None, [_EXPANSIONS.get(key)])]
        forms += [form.replace("'", _CURLY) for form in forms]
        cased = (form.upper() if old.isupper() else old[0] + form[1:] for form in forms)
        yield *match.span(), cased


def _case(text: str, found: list[Word]) -> Choices:
    """An acronym or a name such as "iPhone" keeps its capitals."""
    for word in found:
        old, lower = word.text, word.text.lower()
        if word.is_protected or old not in (lower, lower.capitalize()):
            continue
        forms = [lower, lower.capitalize(), *[lower.upper()] * (len(old) >= _SHORTEST_SHOUTED)]
        forms = [form for form in forms if form.lower() == lower and len(form) == len(old)]
        yield word.start, word.stop, [*forms, old.replace("'", _CURLY), old.replace(_CURLY, "'")]


def _punctuation(text: str, found: list[Word]) -> Choices:
    """Question marks stay. So does a mark after a negation: "no, good" is not "no good"."""
    end = len(text.rstrip())
    negations = {word.stop for word in found if is_negation(word.text)}
    inside = {at for word in found for at in range(word.start, word.stop)}
    for match in _MARK.finditer(text):
        (start, stop), old = match.span(), match[0]
        before, after = text[start - 1 : start], text[stop : stop + 1]
        if start in inside or _is_near_digit(text, start, stop):
            continue
        if old in _QUOTES:
            yield start, stop, [_QUOTES[old]]
        elif old == "'":
            yield start, stop, ["\u2018" if not before.strip() and after.isalpha() else _CURLY]
        elif old == '"':
            yield start, stop, ["”" if text.count('"', 0, start) % 2 else "“"]
        elif old == ",":
            if after == " " and not negations & {start, start - 1}:
                yield start - (before == " "), stop, ["", ",", " ,"]
        elif (old != "." or stop == end) and "?" not in (before, after):  # "Dr." keeps its stop
            marks = list(_MARKS.get(old, ()))
            if stop == end and old in ".!":
                marks.append("")
            yield start, stop, marks
    if found and found[-1].stop == end and all(stop != end for _, stop in codes(text)):
        yield end, end, [".", " .", "!"]


def _spacing(text: str, found: list[Word]) -> Choices:
    """Spaces inside a split negation such as "ca n't" stay."""
    protected = {at for word in found if word.is_protected for at in (word.start, word.stop)}
    for match in re.finditer(r"(?<=\S) +(?=\S)", text):
        start, stop = match.span()
        if not (_is_near_digit(text, start, stop) or {start, stop} <= protected):
            spaces = [" ", "  ", "\u00a0"]
            if re.match(r"[.!?;:]+(\s|$)", text[stop : stop + 5]):  # a closing mark follows
                spaces.append("")
            yield start, stop, spaces


def _is_near_digit(text: str, start: int, stop: int) -> bool:
    return any(map(str.isnumeric, text[max(start - 2, 0) : stop + 2]))


STYLES: dict[str, Kind] = {
    "contractions": _contractions,
    "case": _case,
    "punctuation": _punctuation,
    "spacing": _spacing,
}
