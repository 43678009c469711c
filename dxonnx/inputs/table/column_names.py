"""Find the columns of a table that a model names, in its inputs or in its entry."""

import re
from collections.abc import Sequence

from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ConfigError
from dxonnx.core.layout import InputSpec, listing
from dxonnx.inputs.table.space import SEPARATORS


def spelling(name: str) -> str:
    """Exporters put an underscore for any other sign in a name, and before a leading digit."""
    return re.sub(r"[\W_]+", "_", name).strip("_").casefold()


def takes_text(spec: InputSpec) -> bool:
    return spec.dtype.kind == "O"


def needs_seeds(config: ModelConfig, spec: InputSpec) -> bool:
    """A state does without them, unless the model's entry lists its columns."""
    return not spec.is_state or (isinstance(config.columns, dict) and spec.name in config.columns)


def names_by_input(config: ModelConfig, inputs: Sequence[InputSpec]) -> dict[str, tuple[str, ...]]:
    """The names that feed each input. Empty for a model that takes a flat row as it comes."""
    inputs = [spec for spec in inputs if needs_seeds(config, spec)]
    given, names = config.columns, [spec.name for spec in inputs]
    if given is None:
        is_flat = len(inputs) == 1 and not (takes_text(inputs[0]) and is_one_value(inputs[0]))
        return {} if is_flat else {name: (name,) for name in names}
    if not isinstance(given, dict):
        if len(inputs) > 1:
            raise ConfigError(
                f"{config.path}: has several inputs ({listing(names)}), so `columns` must be a "
                f'table, such as columns = {{ "{names[0]}" = ["age", "income"] }}'
            )
        return {names[0]: given}
    for name in sorted(given.keys() - set(names)):
        raise ConfigError(f"{config.path}: `columns` names {name!r}, not one of {listing(names)}")
    return {name: given.get(name, (name,)) for name in names}


def is_one_value(spec: InputSpec) -> bool:
    return all(side == 1 for side in spec.shape[1:])


class Header:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: at for at, name in enumerate(names)}
        self._spelled: dict[str, int | None] = {}
        for at, name in enumerate(map(spelling, names)):
            self._spelled[name] = None if name in self._spelled else at

    def column(self, name: str) -> int | None:
        return self._exact.get(name, self._spelled.get(spelling(name)))

    def group(self, name: str) -> dict[int, str]:
        """The columns such as "job_clerk" that stand for "job", each with its category."""
        return {
            at: each[len(name) + 1 :]
            for at, each in enumerate(self.names)
            if len(each) > len(name) + 1
            and each[len(name)] in SEPARATORS
            and spelling(each[: len(name)]) == spelling(name)
        }

    def category(self, name: str) -> tuple[int, str] | None:
        """For a name such as "job=clerk" or "job_clerk", the column "job" and the category."""
        for cut in reversed(range(1, len(name))):
            if name[cut] in SEPARATORS and (at := self.column(name[:cut])) is not None:
                return at, name[cut + 1 :]
        return None

    def sources(self, name: str, spec: InputSpec, is_listed: bool) -> list[int]:
        """The columns on which a name draws. `is_listed` is whether the user wrote it."""
        if (at := self.column(name)) is not None:
            return [at]
        if takes_text(spec):
            return list(self.group(name))
        found = self.category(name) if is_listed else None
        return [found[0]] if found else []
