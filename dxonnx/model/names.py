"""What models are called in results."""

from collections import Counter
from collections.abc import Sequence

from dxonnx.core.config import ModelConfig
from dxonnx.model.stated_files import GRAPHS


def model_names(configs: Sequence[ModelConfig]) -> list[str]:
    """Each model's `name` or file stem. Equal ones get their folder's name, their suffix or
    their `runtime`, whichever sets them apart, or else a number."""
    names = [config.name or config.path.stem for config in configs]
    for name, count in Counter(names).items():
        sharing = [i for i, config in enumerate(configs) if names[i] == name and not config.name]
        folders = [configs[i].path.absolute().parent.name for i in sharing]
        if count > 1 and len(set(folders)) == count:
            for i, folder in zip(sharing, folders, strict=True):
                names[i] = f"{folder}-{name}"
        elif count > 1 and _differ_in_runtime([configs[i] for i in sharing], count):
            is_one_file = len({configs[i].path.suffix for i in sharing}) == 1
            for i in sharing:
                names[i] = _long_name(configs[i], is_one_file)
    unique: list[str] = []
    for name in names:
        candidate, number = name, 1
        while candidate in unique or (number > 1 and candidate in names):
            number += 1
            candidate = f"{name}-{number}"
        unique.append(candidate)
    return unique


def _differ_in_runtime(configs: Sequence[ModelConfig], count: int) -> bool:
    is_all_onnx = all(each.path.suffix in GRAPHS and not each.runtime for each in configs)
    return not is_all_onnx and len({_long_name(each) for each in configs}) == count


def _long_name(config: ModelConfig, without_suffix: bool = False) -> str:
    name = config.path.stem if without_suffix else config.path.name
    return f"{name}-{config.runtime}" if config.runtime else name
