"""A finding with its files, which are read only when a view asks for them."""

import zipfile
from functools import cached_property

import numpy as np

from dxonnx.errors import SeedError
from dxonnx.run_folder import Finding, RunFolder
from dxonnx.types import Array

_MOST_BYTES = 2**30  # of answers once unpacked, since a small file can unpack to any size


class Evidence:
    """A file that is missing or damaged raises `SeedError`, which the card shows as a notice."""

    def __init__(self, folder: RunFolder, finding: Finding) -> None:
        self._folder, self.finding = folder, finding
        self.names = [model.name for model in folder.manifest.models]

    @cached_property
    def value(self) -> Array:
        return self._folder.input(self.finding.file)

    @cached_property
    def seed(self) -> Array:
        return self._folder.seed_of(self.finding, self.value)

    @cached_property
    def answers(self) -> dict[str, Array]:
        """An array per role and per `seed_<role>`, with a row per model. Empty without a file."""
        if self.finding.answers_file is None:
            return {}
        path = self._folder.locate(self.finding.answers_file)
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(each.file_size for each in archive.infolist()) > _MOST_BYTES:
                    raise ValueError("too large")
            with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                arrays = dict(saved)
            if any(len(a) != len(self.names) or a.dtype.kind != "f" for a in arrays.values()):
                raise ValueError("not these models' answers")
        except FileNotFoundError:
            raise SeedError(f"{path}: no such file") from None
        except Exception:  # zipfile, zlib and NumPy raise a dozen kinds for damaged bytes
            raise SeedError(f"{path}: damaged, or too large to draw") from None
        return arrays
