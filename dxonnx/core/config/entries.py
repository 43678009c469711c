"""Combine the models that a call names with the [[models]] entries of its settings."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dxonnx.core.errors import ConfigError

Entry = Mapping[str, Any]


def choose_models(
    listed: Sequence[Entry], named: Sequence[Path | Entry], settings: Sequence[Entry]
) -> list[dict[str, Any]]:
    """The `named` models replace the `listed` ones, and keep the entry that has the same path.

    Where no file has that path, an entry's `name` or the end of its path will do.

    `settings` win over both. They go by path if each has one, and otherwise in order.
    """
    by_path = all("path" in entry for entry in settings)
    if by_path and not named:
        named, settings = settings, ()
    unused, chosen = [dict(entry) for entry in listed], []
    for model in named:
        entry = _called(model, listed) if isinstance(model, Path) else dict(model)
        chosen.append((_take(unused, entry) or {}) | entry)
    chosen = chosen or unused
    if not by_path:
        if len(settings) != len(chosen):
            raise ConfigError(
                f'settings["models"] needs an entry for each of the {len(chosen)} models, or a '
                f'"path" in every entry, but it has {len(settings)}'
            )
        return [entry | dict(own) for entry, own in zip(chosen, settings, strict=True)]
    waiting = list(chosen)
    for own in settings:
        if (same := _take(waiting, own)) is None:
            raise ConfigError(f'settings["models"]: {own["path"]} is not one of the models')
        same.update(own)
    return chosen


def _called(word: Path, listed: Sequence[Entry]) -> dict[str, Any]:
    """The entry that a word on the command line stands for."""
    if word.parts and not os.path.lexists(word):
        for entry in listed:
            if entry.get("name") and Path(entry["name"]) == word:
                return dict(entry)
        paths = {Path(entry["path"]) for entry in listed}
        ending = [path for path in paths if path.parts[-len(word.parts) :] == word.parts]
        if len(ending) == 1:
            return {"path": ending[0]}
    return {"path": word}


def _take(entries: list[dict[str, Any]], wanted: Entry) -> dict[str, Any] | None:
    """Remove and return the first entry for the same file."""
    if wanted in entries:
        return entries.pop(entries.index(dict(wanted)))
    for at, entry in enumerate(entries):
        if Path(entry["path"]).resolve() == Path(wanted["path"]).resolve():
            return entries.pop(at)
    return None
