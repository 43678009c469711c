"""Find the seed that a file name or an id stands for."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import PurePosixPath

from dxonnx.io.images.files import IMAGE_SUFFIXES
from dxonnx.io.sound import SOUND_SUFFIXES
from dxonnx.io.tables.cells import is_count

NOBODY, SEVERAL = -1, -2
SEED_SUFFIXES = IMAGE_SUFFIXES | SOUND_SUFFIXES


def owners_of(keys: Sequence[str], names: Sequence[str]) -> list[int]:
    """For each key, its place among the names, whatever its case, folders and suffix."""
    index: dict[str, int] = {}
    for at, name in enumerate(names):
        for spelling in _spellings(name):
            index[spelling] = SEVERAL if spelling in index else at
    exact = {name: at for at, name in enumerate(names)}  # 1.png beside cat/1.png, or A beside a
    if len(exact) < len(names):
        exact = {}
    found = ((index[each] for each in _spellings(key) if each in index) for key in keys)
    return [exact.get(key, next(own, NOBODY)) for key, own in zip(keys, found, strict=True)]


def numbers_in(names: Sequence[str]) -> list[str] | None:
    """The last number in each name, as in img_7.png, if it tells them all apart."""
    found = [re.findall(r"[0-9]{1,18}", _spellings(name)[-1]) for name in names]
    numbers = [str(int(each[-1])) for each in found if each]
    return numbers if len(set(numbers)) == len(names) else None


def _spellings(name: str) -> list[str]:
    """Ways to refer to a file, from the most exact: its path, ever shorter, then its stem."""
    parts = unicodedata.normalize("NFC", name).casefold().replace("\\", "/").split("/")
    last = PurePosixPath(parts[-1])
    stem = last.stem if last.suffix in SEED_SUFFIXES else parts[-1]
    paths = ["/".join(parts[start:]) for start in range(len(parts))]
    stems = ["/".join([*parts[start:-1], stem]) for start in range(len(parts))]
    return list(dict.fromkeys([*paths, *stems, str(int(stem)) if is_count(stem) else stem]))
