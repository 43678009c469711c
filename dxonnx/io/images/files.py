"""Find the image files in a folder or a zip file."""

from dxonnx.core.errors import SeedError
from dxonnx.io.files import SeedFiles

# HEIC cannot be decoded, but is listed so that such photos are reported rather than passed over.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".heic", ".heif"}
)


def image_names(files: SeedFiles) -> list[str]:
    """A file that is named by itself counts, whatever its suffix."""
    if files.is_one_file:
        return [files.path.name]
    if names := files.ending_in(IMAGE_SUFFIXES):
        return names
    first = min(files.listed, default="")
    hint = first and f". If the seeds are in a file such as {first}, name that file"
    raise SeedError(f"{files.path}: holds no image files, and no sound files{hint}")
