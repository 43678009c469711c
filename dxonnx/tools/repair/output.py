"""Write results so that they appear whole or not at all, and never in place of anything."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from dxonnx.core.destinations import check_new_file, writing_to


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A scratch folder, whose files move into `folder` if the block ends without an error."""
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        scratch = TemporaryDirectory(prefix=".dxonnx-", dir=folder, ignore_cleanup_errors=True)
    with scratch as name:
        yield Path(name)
        files = sorted(Path(name).iterdir(), reverse=True)  # weights before the model naming them
        for file in files:
            check_new_file(folder / file.name)
        for file in files:
            file.rename(folder / file.name)
