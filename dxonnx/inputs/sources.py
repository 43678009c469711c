"""Open a source of seeds by what it holds."""

from dxonnx.config import SeedsConfig
from dxonnx.errors import ConfigError
from dxonnx.inputs.array_files import first_bytes, is_array, open_array
from dxonnx.inputs.arrays import array_seeds
from dxonnx.inputs.hint import SeedHint
from dxonnx.inputs.image_files import ImageFiles
from dxonnx.inputs.images import ImageSeeds
from dxonnx.inputs.seeds import Seeds


def open_seeds(config: SeedsConfig, hint: SeedHint) -> Seeds:
    path = config.path
    if path is None:
        raise ConfigError("no seeds: give --seeds, or `path` under [seeds]")
    start = b"" if path.is_dir() else first_bytes(path)
    if is_array(start):
        seeds = array_seeds(open_array(path), config.layout, hint)
    else:
        seeds = ImageSeeds(ImageFiles(path, start.startswith(b"PK")), config.size, hint)
    if config.labels:
        seeds.labels, seeds.labels_path = open_array(config.labels)[:], config.labels
    return seeds
