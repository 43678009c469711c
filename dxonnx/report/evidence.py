"""A finding with its files, which are read only when a view asks for them."""

from functools import cached_property

from dxonnx.core.errors import SeedError
from dxonnx.core.records.findings import Finding
from dxonnx.portable.arrays import Array, Json
from dxonnx.store.reader import RunFolder


class StoredEvidence:
    """A file that is missing or damaged raises `SeedError`, which the card shows as a notice."""

    def __init__(self, folder: RunFolder, finding: Finding) -> None:
        self._folder, self.finding = folder, finding
        self.names = [model.name for model in folder.manifest.models]

    @property
    def decoder(self) -> Json:
        return self._folder.manifest.head(self.finding.head).decoders[0]

    @cached_property
    def value(self) -> Array:
        return self._folder.input(self.finding.file)

    @cached_property
    def seed(self) -> Array:
        return self._folder.seed_of(self.finding, self.value)

    @cached_property
    def answers(self) -> dict[str, Array]:
        if self.finding.answers_file is None:
            return {}
        name = self.finding.answers_file
        arrays = self._folder.answers(name)
        if any(each.shape[:1] != (len(self.names),) for each in arrays.values()):
            raise SeedError(f"{self._folder.locate(name)}: it does not fit the run's models")
        return arrays
