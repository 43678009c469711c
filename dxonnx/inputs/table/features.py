"""Choose the columns that the models take, and find the categories of those that hold text."""

from collections.abc import Collection, Sequence
from functools import cached_property

from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.core.layout import InputSpec, listing, values_per_input
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.table.column_blocks import NO_CATEGORY, flat_scheme
from dxonnx.inputs.table.column_names import Header, is_one_value, names_by_input, takes_text
from dxonnx.inputs.table.roles import Roles, assign_roles
from dxonnx.inputs.table.space import TableSpace
from dxonnx.io.tables.cells import clean, is_missing, is_no_category, is_truth, is_value
from dxonnx.io.tables.names import LABEL_NAMES, fold, is_id_name
from dxonnx.io.tables.sheet import Sheet

_ROWS_THAT_SHOW_AN_ID = 20  # text that never repeats in as many rows is no category


def wanted_names(hint: SeedHint) -> list[str]:
    """The columns or arrays that some model asks for by name."""
    models = (names_by_input(*model).values() for model in hint.models)
    return list(dict.fromkeys(name for model in models for names in model for name in names))


def flat_inputs(hint: SeedHint) -> list[InputSpec]:
    return [inputs[0] for config, inputs in hint.models if not names_by_input(config, inputs)]


class FeatureColumns:
    """Matches a sheet's columns to the models' inputs. Columns go by their position."""

    def __init__(self, sheet: Sheet, config: SeedsConfig, hint: SeedHint) -> None:
        self._sheet, self._config, self._hint = sheet, config, hint
        self._names = sheet.header or tuple(map(str, range(sheet.width)))
        self.texts = _text_columns(sheet)
        self.named: set[int] = set()  # those that some model asks for by name
        self.listed: dict[int, set[str]] = {}  # the categories that the graphs list
        header = Header(self._names if wanted_names(hint) else ())
        for entry, inputs in hint.models:
            names = names_by_input(entry, inputs)
            for spec in inputs:
                for name in names.get(spec.name, ()):
                    self.named.update(header.sources(name, spec, entry.columns is not None))
                    if (at := header.column(name)) is not None:
                        self._feeds(at, spec)
        self._like: dict[int, tuple[str, ...]] = {}
        if isinstance(like := hint.like, TableSpace):
            known = {like.column_name(at): words for at, words in like.categories.items()}
            self._like = {at: known[name] for at, name in enumerate(self._names) if name in known}
            self.texts.update(self._like)

    def roles(self) -> tuple[Roles, bool]:
        """Also whether the features are known to fit the models, whatever their number."""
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
        return tuple(sorted(self.seen(column) | self.listed.get(column, set())))

    def seen(self, column: int) -> set[str]:
        return {cell for cell in self._cells[0][column] if not self.is_gap(column, cell)}

    def is_gap(self, column: int, cell: str) -> bool:
        """NA may be North America, if a model says so."""
        return is_no_category(cell) and cell not in self.listed.get(column, ())

    def _feeds(self, column: int, spec: InputSpec) -> None:
        if takes_text(spec):
            self.texts.add(column)
        if spec.categories and is_one_value(spec):
            words = {word.strip() for word in spec.categories} - set(NO_CATEGORY)
            self.listed.setdefault(column, set()).update(words)

    @cached_property
    def _cells(self) -> tuple[dict[int, set[str]], int]:
        """The distinct cells of each column of text, and the number of rows."""
        distinct: dict[int, set[str]] = {column: set() for column in self.texts}
        count = 0
        for _, cells in self._sheet.rows():
            count += 1
            for column, own in distinct.items():
                own.add(cells[column])
        return {column: set(map(clean, own)) for column, own in distinct.items()}, count

    def _assign(self, hint: SeedHint, features: list[int] | None = None) -> Roles:
        sheet, texts = self._sheet, self.texts
        rows = [row for row in sheet.sample if len(row) >= sheet.width]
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
        distinct, rows = len(self._cells[0][column]), self._cells[1]
        return distinct == rows and (is_id_name(name) or rows >= _ROWS_THAT_SHOW_AN_ID)

    def _repeats(self, features: Sequence[int]) -> bool:
        """Whether their text looks like categories at all."""
        return all(len(self.seen(at)) < self._cells[1] for at in self.texts & set(features))

    def _fits(self, features: Sequence[int]) -> bool:
        texts = [at for at in features if at in self.texts]
        numbers = len(features) - len(texts)
        choices: list[list[Sequence[str]]] = [
            [self.categories(at) for at in texts],
            [list(self.seen(at)) for at in texts],
        ]
        return all(
            not numbers
            if takes_text(spec)
            else (width := values_per_input(spec.shape)) is None
            or any(flat_scheme(numbers, words, width) for words in choices)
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


def boolean_columns(sheet: Sheet, among: Collection[int]) -> list[int]:
    """Those that are written with words such as TRUE and FALSE."""

    def first(column: int) -> str:
        cells = (row[column] for row in sheet.sample if len(row) > column)
        return next((cell for cell in cells if cell.isdigit() or not is_missing(cell)), "")

    return [at for at in among if not (cell := first(at)).isdigit() and is_truth(cell)]


def _text_columns(sheet: Sheet) -> set[int]:
    """Columns that are mostly text. Hashes and codes do sometimes look like numbers."""
    rows = [cells for cells in sheet.sample if len(cells) >= sheet.width]
    filled: dict[int, list[str]] = {}
    for column in range(sheet.width):
        cells = [row[column] for row in rows]
        if not "".join(cells).replace(".", "").replace("-", "").isdigit():
            filled[column] = [cell for cell in cells if not is_missing(cell)]
    # A column that is empty in the sample shows its type further down.
    rare = [column for column, cells in filled.items() if not cells]
    for _, row in sheet.rows() if rare else ():
        for column in rare:
            if len(filled[column]) < len(rows) and not is_missing(row[column]):
                filled[column].append(row[column])
    return {column for column, cells in filled.items() if _is_text(cells)}


def _is_text(cells: Sequence[str]) -> bool:
    words = sum(not is_value(cell) for cell in cells)
    # Beside "maybe", "yes" and "no" are categories too.
    return words > 0 and 2 * (words + sum(map(is_truth, cells))) > len(cells)
