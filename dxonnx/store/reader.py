"""Read a run folder. It may come from anyone, so nothing in it is trusted."""

import json
import math
import os
import re
import stat
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import ValidationError

from dxonnx.core.config import Config, validate_config
from dxonnx.core.config.load import map_paths
from dxonnx.core.errors import ConfigError, RunFolderError, SeedError
from dxonnx.core.records.findings import Disagreement, Finding, NonFinite, Record, Stored
from dxonnx.core.space import Space
from dxonnx.inputs.registry import INPUTS
from dxonnx.io.arrays.formats import npz_headers, open_npz_array
from dxonnx.kinds.base.wording import Presenter
from dxonnx.kinds.registry import KINDS, make_oracle, presenter_for
from dxonnx.portable.arrays import Array
from dxonnx.portable.oracles.base import Oracle
from dxonnx.store.manifest import FORMAT, Manifest, Validation
from dxonnx.store.migration import migrate, with_level, with_levels

MANIFEST = "run.json"
VALIDATION = "validation.json"  # made at the end of the run
VERIFICATION = "verify.json"  # made by the latest `verify`
GIVEN = "given"  # the folder for the models and seeds that a call gave in memory
ANSWERS = "answers"  # the folder for answers that are too large for a record

_KEPT_SEEDS, _KEPT_BYTES = 1024, 2**25
_PLAIN_NAME = re.compile(r"\w[\w.-]*", re.ASCII)

R = TypeVar("R", bound=Record)
S = TypeVar("S", bound=Stored)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._root = os.path.realpath(path).rstrip(os.sep) + os.sep
        self._folders: dict[str, str] = {}
        self._seeds: dict[str, Array] = {}
        self._checked: dict[str, tuple[int, ...]] = {}  # by log, its state when it was read whole
        if not (path / MANIFEST).is_file():
            cause = f"it has no {MANIFEST}" if path.is_dir() else "there is no such folder"
            raise RunFolderError(f"{path}: not a run folder: {cause}")
        self.manifest = self._parse(Manifest, self._migrated(self._read(MANIFEST)), MANIFEST)
        self._check_heads()
        self._check_known()
        self._check_comparison()
        self.manifest = with_levels(self.manifest, self.records(Finding))

    @cached_property
    def config(self) -> Config:
        """The run's settings, with its files where they are now."""
        source = str(self.path / MANIFEST)
        config = validate_config(self.manifest.settings, source, stored=True)
        if len(config.models) != len(self.manifest.models):
            raise RunFolderError(f"{self.path / MANIFEST}: its two lists of models do not match")
        return validate_config(map_paths(config.model_dump(), self.place_of), source)

    def place_of(self, recorded: Path) -> Path:
        """Where a file of the settings is now. The folder may have moved, with or without it."""
        relative = self.manifest.relative_paths.get(str(recorded))
        if relative is None or not os.path.lexists(moved := self.path / relative):
            return recorded
        # The old place of a file inside the folder may hold that of another run by now.
        return (
            moved if relative.startswith(f"{GIVEN}/") or not os.path.lexists(recorded) else recorded
        )

    @cached_property
    def space(self) -> Space:
        try:
            return INPUTS[self.manifest.space["kind"]].space.from_json(self.manifest.space)
        except (KeyError, TypeError, ValueError, OverflowError):
            raise RunFolderError(f"{self.path / MANIFEST}: its `space` is damaged") from None

    def locate(self, name: str) -> Path:
        """The path of an entry, which must lie inside the folder, also once links are followed."""
        try:
            parent, last = os.path.split(name)
            place = os.path.join(self._real_folder(parent), last)  # noqa: PTH118, for speed
            if not _PLAIN_NAME.fullmatch(last) or os.path.islink(place):  # noqa: PTH114
                place = os.path.realpath(place)
        except (OSError, RuntimeError, ValueError):
            place = ""
        if os.path.isabs(name) or not place.startswith(self._root):  # noqa: PTH117
            raise RunFolderError(f"{self.path}: the entry {name!r} points outside the run folder")
        path = Path(place)
        try:
            is_special = not stat.S_ISREG(path.stat().st_mode)
        except (FileNotFoundError, NotADirectoryError):
            is_special = False
        except OSError as error:
            raise RunFolderError(f"{self.path}: the entry {name!r:.80}: {error.strerror}") from None
        if is_special:
            raise RunFolderError(f"{self.path / name}: not an ordinary file")
        return path

    def _real_folder(self, name: str) -> str:
        """Following every step from the root takes longer than reading a small file."""
        if name not in self._folders:
            self._folders[name] = os.path.realpath(Path(self._root, name))
        return self._folders[name]

    def records(self, kind: type[R]) -> Iterator[R]:
        """Every whole line of a log. A last line that a crash cut short is not a record.

        A report reads a log many times, so its records are held against the run once per state.
        """
        path = self.locate(kind.log)
        if not path.exists():
            return
        try:
            with path.open("rb") as lines:
                now = os.fstat(lines.fileno())
                state = now.st_ino, now.st_size, now.st_mtime_ns, now.st_ctime_ns
                is_checked = self._checked.get(kind.log) == state
                for number, line in enumerate(lines, 1):
                    if line.strip() and (line.endswith(b"\n") or _is_json(line)):
                        yield self._record(kind, line, f"{kind.log}, line {number}", is_checked)
                self._checked[kind.log] = state
        except OSError as error:
            raise RunFolderError(f"{self.path / kind.log}: {error.strerror}") from None

    def validation(self, name: str = VALIDATION) -> Validation | None:
        return (
            self._parse(Validation, self._read(name), name) if self.locate(name).exists() else None
        )

    def input(self, name: str) -> Array:
        """A seed has several findings, so as many seeds are kept as there is room for."""
        if name in self._seeds:
            return self._seeds[name].copy()
        value = self._load(name)
        most = min(_KEPT_SEEDS, _KEPT_BYTES // value.nbytes)
        if name.startswith("seeds/") and len(self._seeds) < most:
            self._seeds[name] = value.copy()
        return value

    def _load(self, name: str) -> Array:
        path = self.locate(name)
        try:
            return self.space.files.load(path)
        except FileNotFoundError:
            raise SeedError(f"{path}: no such file") from None
        except OSError as error:
            raise SeedError(f"{path}: cannot be read: {error.strerror}") from None
        except ValueError as cause:
            raise SeedError(f"{path}: {cause}") from None

    def answers(self, name: str) -> dict[str, Array]:
        """The arrays of a record's `answers_file`."""
        path = self.locate(name)
        return {key: open_npz_array(path, key)[:] for key in npz_headers(path)}

    def seed_of(self, finding: Finding, value: Array) -> Array:
        """The seed from which `finding`, whose input is `value`, was made."""
        if finding.seed_file is not None:
            return self.input(finding.seed_file)
        if not (finding.columns or finding.seed_row is not None) or value.ndim != 1:
            raise SeedError(f"{self.path / finding.file}: its record names no seed file")
        is_sparse = finding.seed_row is not None
        seed = np.zeros_like(value) if is_sparse else value.copy()
        for column, before, *_ in finding.columns if finding.seed_row is None else finding.seed_row:
            if not isinstance(before, float):  # a row with text or gaps always has a seed file
                raise SeedError(f"{self.path / finding.file}: its record names no seed file")
            seed[column] = before
        return seed

    def _record(self, kind: type[R], line: bytes, where: str, is_checked: bool) -> R:
        record = self._parse(kind, line, where)
        if not is_checked and (cause := self._misfit(record)):
            raise RunFolderError(f"{self.path / where}: {cause}")
        if isinstance(record, Finding):
            return with_level(record, self._oracles[record.head])  # type: ignore[return-value]
        return record

    @cached_property
    def _oracles(self) -> dict[str | None, Oracle]:
        try:
            return {head.name: make_oracle(head.rule) for head in self.manifest.heads}
        except ConfigError:
            raise RunFolderError(f"{self.path / MANIFEST}: its `heads` are damaged") from None

    def _misfit(self, record: Record) -> str | None:
        """Why a record cannot belong to this run, so that readers may index by what it holds."""
        count = len(self.manifest.models)
        for field, value in vars(record).items():
            if not _is_possible(value):
                return f"damaged ({field}: holds an impossible number)"
        names = [head.name for head in self.manifest.heads]
        if record.head not in names and (record.head or isinstance(record, Disagreement)):
            return "it names no head of the run"
        if isinstance(record, NonFinite) and not all(0 <= at < count for at in record.models):
            return f"it does not fit the run's {count} models"
        if not isinstance(record, Disagreement):
            return None
        per_model = [record.confidences, record.correct]
        if isinstance(record, Finding):
            if record.strongest and (cause := self._misfit(record.at_strongest)):
                return f"in `strongest`: {cause}"
            per_model += [record.seed_predictions, record.scores]  # type: ignore[list-item]
            if any(len(row) != len(record.outputs) for row in record.scores):
                return "its scores do not match its outputs"
            entries = (*record.columns, *(record.seed_row or ()))
            if any(not 0 <= entry[0] < self.space.shape[0] for entry in entries):
                return "it names a column that the seeds do not have"
        lengths = {len(record.predictions), *(len(values) for values in per_model if values)}
        models = [record.dissenter or 0, *(at for pair in record.conflicts or () for at in pair)]
        if lengths != {count} or not all(0 <= at < count for at in models):
            return f"it does not fit the run's {count} models"
        return None

    def _read(self, name: str) -> bytes:
        try:
            return self.locate(name).read_bytes()
        except OSError as error:
            raise RunFolderError(f"{self.path / name}: {error.strerror}") from None

    def _check_heads(self) -> None:
        heads, models = self.manifest.heads, len(self.manifest.models)
        names = {head.name for head in heads}
        try:
            fits = all(h.rule.kind and len(h.outputs) == len(h.decoders) == models for h in heads)
        except ValidationError:
            fits = False
        searched = {each.head for each in self.manifest.counts.constraints}
        if not fits or len(names) < len(heads) or not searched <= names:
            raise RunFolderError(f"{self.path / MANIFEST}: its `heads` are damaged")

    def _check_comparison(self) -> None:
        heads, models = [head.name for head in self.manifest.heads], len(self.manifest.models)
        if (comparison := self.manifest.comparison) and not comparison.fits(models, heads):
            raise RunFolderError(f"{self.path / MANIFEST}: its `comparison` is damaged")

    def _check_known(self) -> None:
        """A later release may add kinds of input and answer, and keep the format."""
        kinds = [("kind of input", self.manifest.space.get("kind"), list(INPUTS))]
        kinds += [("oracle", head.rule.kind, list(KINDS)) for head in self.manifest.heads]
        for what, kind, known in kinds:
            if isinstance(kind, str) and kind not in known:
                raise RunFolderError(
                    f"{self.path}: this run used the {what} {kind!r:.60}, which this release "
                    f"does not have (it has {', '.join(known)}); upgrade dxonnx"
                )

    def _migrated(self, text: bytes) -> bytes:
        try:
            run = json.loads(text)
            version = run["format"]
        except (ValueError, KeyError, TypeError, RecursionError):
            raise RunFolderError(f"{self.path / MANIFEST}: damaged, or not from dxonnx") from None
        if isinstance(version, int) and version > FORMAT:
            raise RunFolderError(
                f"{self.path}: this run folder has format {version}, which is newer than the "
                f"format {FORMAT} that this release reads; upgrade dxonnx"
            )
        if version not in range(1, FORMAT + 1):
            raise RunFolderError(f"{self.path / MANIFEST}: unknown format {version!r}")
        try:
            return text if version == FORMAT else json.dumps(migrate(run)).encode()
        except (LookupError, TypeError, AttributeError):
            raise RunFolderError(f"{self.path / MANIFEST}: damaged (a part is missing)") from None

    def _parse(self, kind: type[S], text: bytes, where: str) -> S:
        try:
            return kind.model_validate_json(text.removeprefix(b"\xef\xbb\xbf"))
        except ValidationError as error:
            problem = error.errors()[0]
            field = ".".join(map(str, problem["loc"]))
            cause = f"{field}: {problem['msg']}" if field else problem["msg"]
            raise RunFolderError(f"{self.path / where}: damaged ({cause})") from None


def _is_possible(value: object) -> bool:
    """JSON as Python reads it has NaN, infinity and whole numbers of any size. Our logs do not."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, (list, tuple)):  # a union would be built anew for each value
        return all(map(_is_possible, value))
    return not isinstance(value, int) or abs(value) < 2**63


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def presenters_of(manifest: Manifest) -> dict[str | None, Presenter[Any]]:
    """A run's presenters, by the `head` of its records."""
    return {
        head.name: presenter_for(make_oracle(head.rule), head.class_names)
        for head in manifest.heads
    }
