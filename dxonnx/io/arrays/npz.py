"""Choose the seeds and the labels among the arrays of an .npz file."""

from pathlib import Path

from dxonnx.core.config import did_you_mean
from dxonnx.core.errors import SeedError
from dxonnx.core.layout import show_shape
from dxonnx.io.arrays.formats import Header

_SEED_WORDS = {"x", "xs", "image", "images", "imgs", "data", "seeds", "inputs", "features"}
_LABEL_WORDS = {"y", "ys", "label", "labels", "target", "targets"}


def seeds_key(path: Path, headers: dict[str, Header], asked: str | None) -> str:
    listed = ", ".join(f"{key} {show_shape(header.shape)}" for key, header in headers.items())
    if asked is not None:
        if asked not in headers:
            hint = did_you_mean(asked, headers)
            raise SeedError(f"{path}: has no array {asked!r}, only {listed}.{hint}")
        return asked
    wide = _unlabelled_matrices(headers)
    for choices in (list(headers), wide, [key for key in wide if _words(key) & _SEED_WORDS]):
        if len(choices) == 1:
            return choices[0]
    raise SeedError(f"{path}: holds several arrays ({listed}); choose one with [seeds] key")


def column_keys(headers: dict[str, Header], named: list[str]) -> list[str]:
    """The arrays that are the columns of one table, if that is what the file holds.

    `named` are the arrays that the models ask for.
    """
    if not named and (len(headers) < 2 or len(_unlabelled_matrices(headers)) == 1):
        return []  # such as x of the shape [N, 1], beside its labels
    needed = named or list(headers)
    rows = headers[needed[0]].shape[:1]
    columns = [key for key, each in headers.items() if each.shape in (rows, (*rows, 1))]
    if not rows or not set(needed) <= set(columns):
        return []
    return [key for key in columns if key in needed or headers[key].is_readable]


def labels_key(headers: dict[str, Header], seeds: str, count: int) -> str | None:
    """The array that plainly labels `seeds`: y for x, and test_labels for test_images."""
    fitting = [
        key
        for key, header in headers.items()
        if key != seeds and _words(key) & _LABEL_WORDS and header.shape[:1] == (count,)
    ]
    paired = [key for key in fitting if _words(key) - _LABEL_WORDS == _words(seeds) - _SEED_WORDS]
    choices = paired or ([] if seeds else fitting)
    return choices[0] if len(choices) == 1 else None


def _unlabelled_matrices(headers: dict[str, Header]) -> list[str]:
    """The arrays with two axes or more that are not named as labels are."""
    return [k for k, h in headers.items() if len(h.shape) > 1 and not _words(k) & _LABEL_WORDS]


def _words(key: str) -> set[str]:
    return set(key.lower().replace("-", "_").split("_"))
