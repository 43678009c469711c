"""Tell a table's features from its label and id columns."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dxonnx.config import did_you_mean
from dxonnx.errors import SeedError
from dxonnx.inputs.hint import SeedHint

# In order of preference. A number under the first name of each is never taken for a feature.
LABEL_NAMES = (
    *("label", "labels", "class", "target", "y", "class_index", "class_id", "label_id"),
    *("class_name", "category", "ground_truth", "steering_angle", "angle"),
)
ID_NAMES = (
    *("id", "unnamed:_0", "#", "index", "row", "file", "filename", "file_name", "path", "image"),
    *("name", "sha256", "md5"),
)


@dataclass
class Roles:
    features: list[int]
    label: int | None = None
    id: int | None = None
    notes: list[str] = field(default_factory=list)


def fold(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def is_id_name(name: str) -> bool:
    return fold(name) in ("", *ID_NAMES) or fold(name).endswith("_id")


def find_column(path: Path, header: Sequence[str], width: int, name: str) -> int:
    """The column with this name, or else with this position (from 0, or from the end if < 0)."""
    for names, wanted in ((header, name), ([fold(each) for each in header], fold(name))):
        if names.count(wanted) > 1:
            raise SeedError(f"{path}: more than one column is named {name!r}")
        if wanted in names:
            return names.index(wanted)
    if re.fullmatch(r"-?\d{1,9}", name) and -width <= int(name) < width:
        return int(name) % width
    if header:
        raise SeedError(f"{path}: has no column {name!r}.{did_you_mean(name, header)}")
    raise SeedError(
        f"{path}: has no header, so no column {name!r}; give a position from 0 to {width - 1}"
    )


def check_width(path: Path, width: int, hint: SeedHint, aside: Sequence[str] = ()) -> None:
    if hint.takes_row(width):
        return
    besides = f" besides {' and '.join(map(repr, aside))}" if aside else ""
    taken = " or ".join(map(str, hint.row_lengths))
    advice = ""
    if width - 1 in hint.row_lengths or width - 2 in hint.row_lengths:
        advice = (
            ". Name a label column with --label-column, and an id column with [seeds] id_column"
        )
    raise SeedError(
        f"{path}: has {width} column{'s' * (width != 1)}{besides}, "
        f"but the models take {taken} values{advice}"
    )


def assign_roles(
    path: Path,
    header: Sequence[str],
    width: int,
    texts: Collection[int],
    given: tuple[str | None, str | None],
    hint: SeedHint,
) -> Roles:
    """`texts` are the columns that hold no numbers; `given` names the label and id columns."""
    label, id_ = (None if n is None else find_column(path, header, width, n) for n in given)
    roles = Roles([column for column in range(width) if column not in (label, id_)], label, id_)
    names = [fold(name) for name in header]
    labels = [names.index(name) for name in LABEL_NAMES if name in names]
    ids = [
        column
        for column in roles.features
        if column not in labels and (column in texts or (header and is_id_name(header[column])))
    ]
    # Were these kept because the count happens to match, a missing feature would go unnoticed.
    certain = {
        *texts,
        *(c for c, name in enumerate(names) if name in ("label", "id", "unnamed:_0")),
    }
    certain |= {0} if names[:1] == [""] else set()
    ids.sort(key=lambda column: (column not in texts, column not in certain))
    guesses = [("label", labels[0])] if label is None and labels and labels[0] != id_ else []
    guesses += [("id", ids[0])] if id_ is None and ids else []
    guesses += [("row number", 0)] if names[:1] in ([""], ["unnamed:_0"]) and 0 in ids[1:] else []
    taken = [guess for guess in guesses if guess[1] in certain]
    doubtful = [guess for guess in guesses if guess[1] not in certain]
    for count in range(len(doubtful) + 1):
        if len(roles.features) - len(taken) - count in hint.row_lengths:
            taken += doubtful[:count]
            break
    for role, column in taken:
        roles.features.remove(column)
        roles.label = column if role == "label" else roles.label
        roles.id = column if role == "id" else roles.id
        shown = repr(header[column]) if header and header[column] else column
        roles.notes.append(f"Column {shown} of {path.name} was taken as the {role}, not a feature.")
    if not roles.features:
        raise SeedError(f"{path}: is not a table of numbers")
    if not set(texts) & set(roles.features):  # else a cell's message says more than the counts
        aside = sorted(set(range(width)) - set(roles.features))
        shown_aside = [header[column] if header else f"column {column}" for column in aside]
        check_width(path, len(roles.features), hint, shown_aside)
    return roles
