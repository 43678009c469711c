"""Find the image files in a folder or a zip file."""

from pathlib import Path

from dxonnx.core.errors import SeedError
from dxonnx.io.files import SeedFiles
from dxonnx.io.images.decode import UnreadableImage

# HEIC cannot be decoded, but is listed so that such photos are reported rather than passed over.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".heic", ".heif"}
)


class ImageFiles(SeedFiles):
    """The images under `path`: a folder, a zip file or one image."""

    unreadable = UnreadableImage

    def __init__(self, path: Path, zipped: bool = False) -> None:
        super().__init__(path, zipped)
        self.names = self.ending_in(IMAGE_SUFFIXES) if zipped or path.is_dir() else [path.name]
        if not self.names:
            first = min(self.listed, default="")
            hint = first and f". If the seeds are in a file such as {first}, name that file"
            raise SeedError(f"{path}: holds no image files, and no sound files{hint}")
