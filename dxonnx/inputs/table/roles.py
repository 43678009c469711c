"""Tell a table's features from its label and id columns."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dxonnx.core.config import SeedsConfig, did_you_mean
from dxonnx.core.errors import SeedError
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.io.tables.names import LABEL_NAMES, fold, is_id_name

Guess = tuple[str, int]  # a role and its column


@dataclass
class Roles:
    features: list[int]
    label: int | None = None
    id: int | None = None
    notes: list[str] = field(default_factory=list)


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
        f"{path}: has {width} {'column' if width == 1 else 'columns'}{besides}, "
        f"but the models take {taken} values{advice}"
    )


def assign_roles(
    path: Path,
    header: Sequence[str],
    width: int,
    texts: Collection[int],
    config: SeedsConfig,
    hint: SeedHint,
    features: Sequence[int] | None = None,
    repeating: Collection[int] = (),
) -> Roles:
    """Find the features, unless they are given, and the label and the id among the other columns.

    `texts` are the columns that do not hold numbers, and `repeating` those that cannot be ids.
    """
    # With a file of labels, the label column is one of that file's.
    given = (None if config.labels else config.label_column, config.id_column)
    label, id_ = (None if n is None else find_column(path, header, width, n) for n in given)
    roles = Roles([column for column in range(width) if column not in (label, id_)], label, id_)
    names = [fold(name) for name in header]
    certain, doubtful = _guesses(names, texts, roles)
    if features is not None:
        kept = set(features) & set(roles.features)
        # Only the columns that are left can be the label or the id.
        names = ["?" if column in kept else name for column, name in enumerate(names)]
        certain, doubtful = _guesses(names, set(texts) - kept, roles)
        taken = certain + doubtful
        left = set(roles.features) - kept - {column for _, column in taken}
        taken += [("extra information", column) for column in sorted(left)]
        roles.features = sorted(kept)
    elif config.columns:
        roles.features = _named_columns(path, header, width, config.columns)
        taken = [guess for guess in certain + doubtful if guess[1] not in roles.features]
    else:
        spare = [len(roles.features) - len(certain) - length for length in hint.row_lengths]
        count = min((count for count in spare if 0 <= count <= len(doubtful)), default=0)
        if 0 < count < len(doubtful) and doubtful[count - 1][1] not in texts:
            rivals = " or ".join(repr(header[at]) for _, at in doubtful if at not in texts)
            raise SeedError(
                f"{path}: has more columns than the models take, and leaving out {rivals} would "
                "each fit. List the features under [seeds] columns"
            )
        taken = certain + doubtful[:count]
        roles.features = sorted(set(roles.features) - {column for _, column in taken})
    for guess, column in taken:
        role = "extra information" if guess == "the id" and column in repeating else guess
        roles.label = column if role == "the label" else roles.label
        roles.id = column if role == "the id" else roles.id
        shown = repr(header[column]) if header and header[column] else column
        roles.notes.append(f"Column {shown} of {path.name} was taken as {role}, not a feature.")
    if not roles.features:
        raise SeedError(f"{path}: is not a table of numbers")
    if not set(texts) & set(roles.features):  # else a cell's message says more than the counts
        aside = sorted(set(range(width)) - set(roles.features))[:5]
        shown_aside = [header[column] if header else f"column {column}" for column in aside]
        check_width(path, len(roles.features), hint, shown_aside)
    return roles


def _named_columns(
    path: Path, header: Sequence[str], width: int, names: Sequence[str]
) -> list[int]:
    counts = Counter(header)
    exact = {name: column for column, name in enumerate(header) if counts[name] == 1}
    return [exact[n] if n in exact else find_column(path, header, width, n) for n in names]


def _guesses(
    names: list[str], texts: Collection[int], roles: Roles
) -> tuple[list[Guess], list[Guess]]:
    """Columns that are not features: those that never are, and those that only may not be.

    Were the first kind kept whenever the count matches, a missing feature would go unnoticed.
    """
    name = dict(enumerate(names)).get
    labels = [c for word in LABEL_NAMES if word in names and (c := names.index(word)) != roles.id]
    labels = labels[:1] if roles.label is None else []
    free = [column for column in roles.features if column not in labels]
    ids = [c for c in free if is_id_name(names[c])] if names else []
    ids += [c for c in free[:1] + free[-1:] if c in texts and c not in ids]
    ids.sort(key=lambda column: column not in texts)
    roles_by_column = dict.fromkeys(labels, "the label")
    roles_by_column |= dict.fromkeys(ids[:1] if roles.id is None else [], "the id")
    for column in (column for column in free if column in texts or column in ids):
        roles_by_column.setdefault(column, "extra information")
    certain: list[Guess] = []
    doubtful: list[Guess] = []
    for column, role in sorted(roles_by_column.items(), key=lambda item: item[0] not in texts):
        is_index = column == 0 and name(0) == ""  # as pandas and R write it
        is_named = is_index or name(column) in ("label", "id", "unnamed:_0")
        is_plain_text = column in texts and (column in labels or column == 0)
        (certain if is_named or is_plain_text else doubtful).append((role, column))
    return certain, doubtful
