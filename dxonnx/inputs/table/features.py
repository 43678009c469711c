"""Choose the columns that the models take, and find the categories of those that hold text."""

import unicodedata
from collections.abc import Collection, Sequence
from functools import cache

import numpy as np

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.core.layout import InputSpec, listing, values_per_input
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.table.column_blocks import NO_CATEGORY, flat_scheme
from dxonnx.inputs.table.column_names import Header, is_one_value, names_by_input, takes_text
from dxonnx.inputs.table.roles import Roles, assign_roles
from dxonnx.inputs.table.space import TableSpace
from dxonnx.io.tables.cells import is_missing, is_no_category, is_truth, is_value, unit_of
from dxonnx.io.tables.names import LABEL_NAMES, fold, is_id_name
from dxonnx.io.tables.table import Table
from dxonnx.portable.arrays import Array

_ROWS_THAT_SHOW_AN_ID = 20  # text that never repeats in as many rows is no category


def wanted_names(hint: SeedHint) -> list[str]:
    """The columns or arrays that some model asks for by name."""
    models = (names_by_input(*model).values() for model in hint.models)
    return list(dict.fromkeys(name for model in models for names in model for name in names))


def flat_inputs(hint: SeedHint) -> list[InputSpec]:
    return [inputs[0] for config, inputs in hint.models if not names_by_input(config, inputs)]


class FeatureColumns:
    """Matches a sheet's columns to the models' inputs. Columns go by their position."""

    def __init__(self, sheet: Table, config: SeedsConfig, hint: SeedHint) -> None:
        self._sheet, self._config, self._hint = sheet, config, hint
        self._names = sheet.header or tuple(map(str, range(sheet.width)))
        self.stored = {
            at: words for at, words in sheet.categories.items() if not all(map(is_value, words))
        }
        self.texts = _text_columns(sheet) | set(self.stored)
        self.distinct = cache(self._distinct)
        self._categorical = set(self.stored)  # those that a file or a model says are no numbers
        self.named: set[int] = set()  # those that some model asks for by name
        self.listed: dict[int, set[str]] = {}  # the categories that the graphs list
        header = Header(self._names if wanted_names(hint) else ())
        for entry, inputs in hint.models:
            names = names_by_input(entry, inputs)
            for spec in inputs:
                for name in names.get(spec.name, ()):
                    self.named.update(own := header.sources(name, spec, entry.columns is not None))
                    if (at := header.column(name)) is not None:
                        self._feeds(at, spec)
                    if at is None or takes_text(spec):
                        self._categorical.update(own)
        self._like: dict[int, tuple[str, ...]] = {}
        if isinstance(like := hint.like, TableSpace):
            known = {like.column_name(at): words for at, words in like.categories.items()}
            self._like = {at: known[name] for at, name in enumerate(self._names) if name in known}
            self.texts.update(self._like)
            self._categorical.update(self._like)

    def roles(self) -> tuple[Roles, bool]:
        """Also whether the features are known to fit the models, whatever their number."""
        try:
            roles, fits = self._roles()
        except SeedError:
            self._refuse_amounts(self.texts)
            raise
        self._refuse_amounts(self.texts & set(roles.features))
        return roles, fits

    def has_categories(self) -> bool:
        """Whether any column of text is more than the rows' names."""
        return not all(self._is_id(at, fold(self._names[at])) for at in self.texts)

    def _refuse_amounts(self, columns: set[int]) -> None:
        """Cells such as 52.8% are no categories, and only the user knows their scale."""
        for at in sorted(columns - self._categorical):
            cells = [row[at] for row in self._sheet.sample if not is_missing(row[at])]
            if any(map(unit_of, cells)) and all(unit_of(c) or is_value(c) for c in cells):
                self._sheet.spelled_numbers(at)

    def _roles(self) -> tuple[Roles, bool]:
        if self._config.columns and (self.named or self.texts):
            roles = self._assign(SeedHint())
            if self.named or self.texts & set(roles.features):
                return roles, True
        if self.named:
            choices = [sorted(self.named), *self._all_but_ids()]
            return self._assign(SeedHint(), next(filter(self._fits, choices), choices[0])), True
        failure = None
        try:
            roles = self._assign(self._hint)
            if not self.texts & set(roles.features):
                return roles, False
        except SeedError as error:
            failure = error
        choices = [each for each in self._all_but_ids() if self.texts & set(each)]
        # A last column of text may be remarks, or labels under an unusual name.
        shorter = [each[:-1] for each in choices[:1] if each[-1] in self.texts]
        shorter = [each for each in shorter if self.texts & set(each)]
        for features in filter(self._fits, choices + shorter if self._hint.models else ()):
            return self._assign(SeedHint(), features), True
        if choices and self._hint.models and self._repeats(choices[0]):
            raise self._misfit(choices[0])
        if failure:
            raise failure
        return roles, False

    def categories(self, column: int) -> tuple[str, ...]:
        """In the order of their codes. Those that only a graph lists are among them."""
        if column in self._like:
            return self._like[column]
        own = sorted(self.seen(column) | self.listed.get(column, set()))
        return tuple(dict.fromkeys([*filter(None, self.stored.get(column, ())), *own]))

    def seen(self, column: int) -> set[str]:
        return {cell for cell in self.distinct(column)[0] if not self.is_gap(column, cell)}

    def is_gap(self, column: int, cell: str) -> bool:
        """NA may be North America, if a model or the file says so."""
        is_stated = cell in self.listed.get(column, ()) or (cell and column in self.stored)
        return is_no_category(cell) and not is_stated

    def _feeds(self, column: int, spec: InputSpec) -> None:
        if takes_text(spec):
            self.texts.add(column)
        if spec.categories and is_one_value(spec):
            words = {word.strip() for word in spec.categories} - set(NO_CATEGORY)
            self.listed.setdefault(column, set()).update(words)

    def _distinct(self, column: int) -> tuple[list[str], Array]:
        """`Driver` and `driver` are one category: the graph's, or else the commoner spelling."""
        words, rows = self._sheet.distinct(column)
        listed = self.listed.get(column) or {*self._like.get(column, ())}
        stated = {*listed, *self.stored.get(column, ())}
        if not stated and column in self._categorical:  # a model may tell them apart
            return words, rows
        by_count = [words[at] for at in np.argsort(np.bincount(rows), kind="stable")]
        usual = {_spelling(word): word for word in (*by_count, *sorted(stated))}
        # The case of a single letter is its meaning, as with the genotypes `A` and `a`.
        return [w if w in stated or len(w) < 2 else usual[_spelling(w)] for w in words], rows

    def _assign(self, hint: SeedHint, features: list[int] | None = None) -> Roles:
        sheet, texts = self._sheet, self.texts
        rows = sheet.sample
        unnamed = [at for at in texts if not is_id_name(self._names[at])]
        repeating = [at for at in unnamed if 2 * len({row[at] for row in rows}) <= len(rows)]
        return assign_roles(
            sheet.path, sheet.header, sheet.width, texts, self._config, hint, features, repeating
        )

    def _all_but_ids(self) -> list[list[int]]:
        """Without the column that is named like a label, then with it."""
        every = self._assign(SeedHint(), list(range(self._sheet.width))).features
        names = [fold(name) for name in self._names]
        kept = [at for at in every if at in self.named or not self._is_id(at, names[at])]
        labels = [at for word in LABEL_NAMES for at in kept if names[at] == word]
        labels = [at for at in labels if at not in self.named]
        return [[at for at in kept if at not in labels[:1]], kept]

    def _is_id(self, column: int, name: str) -> bool:
        if column not in self.texts:
            return is_id_name(name)
        distinct, rows = len(set(self.distinct(column)[0])), len(self._sheet)
        return distinct == rows and (is_id_name(name) or rows >= _ROWS_THAT_SHOW_AN_ID)

    def _repeats(self, features: Sequence[int]) -> bool:
        """Whether their text looks like categories at all."""
        return all(len(self.seen(at)) < len(self._sheet) for at in self.texts & set(features))

    def _fits(self, features: Sequence[int]) -> bool:
        texts = [at for at in features if at in self.texts]
        numbers, are_stated = len(features) - len(texts), set(texts) <= self.stored.keys()
        choices: list[list[Sequence[str]]] = [
            [self.categories(at) for at in texts],
            [list(self.seen(at)) for at in texts],
        ]
        return all(
            not numbers
            if takes_text(spec)
            else (width := values_per_input(spec.shape)) is None
            or any(flat_scheme(numbers, words, width, are_stated) for words in choices)
            for spec in flat_inputs(self._hint)
        )

    def _misfit(self, features: Sequence[int]) -> SeedError:
        texts = [at for at in features if at in self.texts]
        total = len(features) + sum(len(self.categories(at)) - 1 for at in texts)
        taken = " or ".join(map(str, self._hint.row_lengths))
        return SeedError(
            f"{self._sheet.path}: has {len(features)} columns, with text such as "
            f"{min(self.seen(texts[0]), default='')!r:.60} in "
            f"{listing([self._names[at] for at in texts])}. As one-hot rows they make {total} "
            f"values, but the models take {taken}. Name a label column with --label-column, or "
            'list a model\'s values in its [[models]] entry, as columns = ["age", "job=clerk"]'
        )


def _spelling(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().rstrip(".")


def boolean_columns(sheet: Table, among: Collection[int]) -> list[int]:
    """Those that are written with words such as TRUE and FALSE."""

    def first(column: int) -> str:
        cells = (row[column] for row in sheet.sample)
        return next((cell for cell in cells if cell.isdigit() or not is_missing(cell)), "")

    return [at for at in among if not (cell := first(at)).isdigit() and is_truth(cell)]


def _text_columns(sheet: Table) -> set[int]:
    """Columns that are mostly text. Hashes and codes do sometimes look like numbers."""
    found = set()
    for column, cells in enumerate(zip(*sheet.sample, strict=True)):
        if not "".join(cells).replace(".", "").replace("-", "").isdigit():
            # A column that is empty in the sample shows its type further down.
            own = cells if not all(map(is_missing, cells)) else sheet.distinct(column)[0]
            if _is_text([cell for cell in own if not is_missing(cell)]):
                found.add(column)
    return found


def _is_text(cells: Sequence[str]) -> bool:
    words = sum(not is_value(cell) for cell in cells)
    # Beside "maybe", "yes" and "no" are categories too.
    return words > 0 and 2 * (words + sum(map(is_truth, cells))) > len(cells)
