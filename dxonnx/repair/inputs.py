"""What tracing does with each kind of input."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from dxonnx.errors import RunFolderError
from dxonnx.repair.contact_sheet import write_sheet
from dxonnx.repair.listing import Entry
from dxonnx.repair.row_similarity import RowDistance
from dxonnx.repair.scope import Scope
from dxonnx.repair.similarity import ScaledDistance, Similarity, Ssim
from dxonnx.run_folder import RunFolder
from dxonnx.seeds import Seeds
from dxonnx.spaces import ImageSpace, NumericSpace, Space, TableSpace
from dxonnx.types import Array, for_type

SpaceT = TypeVar("SpaceT", bound=Space)


class Samples(Generic[SpaceT]):
    """This base class suits any space: its samples can be listed, but not compared or shown."""

    sheet: ClassVar[str | None] = None  # the name of the file that shows them

    def __init__(self, space: SpaceT, folder: RunFolder) -> None:
        self.space, self.folder = space, folder

    def similarity(self, data: Iterable[Array]) -> Similarity:
        """`data` yields the training data, for a measure that needs its scale."""
        raise RunFolderError(
            f"{self.folder.path}: {self.space.kind} inputs have no measure of similarity; give "
            "labelled data and use --method rejected"
        )

    def write_sheet(
        self, path: Path, title: str, entries: Sequence[Entry], source: Seeds, scope: Scope
    ) -> None:
        raise NotImplementedError


class Arrays(Samples[NumericSpace]):
    def similarity(self, data: Iterable[Array]) -> Similarity:
        return ScaledDistance(data)


class Rows(Samples[TableSpace]):
    def similarity(self, data: Iterable[Array]) -> Similarity:
        return RowDistance(self.space, data)


class Images(Samples[ImageSpace]):
    sheet = "samples.png"

    def similarity(self, data: Iterable[Array]) -> Similarity:
        return Ssim(self.space)

    def write_sheet(
        self, path: Path, title: str, entries: Sequence[Entry], source: Seeds, scope: Scope
    ) -> None:
        write_sheet(path, title, entries, source, scope, self.space)


SAMPLES: dict[type, type[Samples[Any]]] = {
    Space: Samples,
    NumericSpace: Arrays,
    ImageSpace: Images,
    TableSpace: Rows,
}


def samples_of(folder: RunFolder) -> Samples[Any]:
    return for_type(SAMPLES, folder.space)(folder.space, folder)
