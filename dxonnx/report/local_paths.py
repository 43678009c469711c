"""Keep the folders of the machine that made a run out of its page, which goes to other people."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import PureWindowsPath

from dxonnx.core.config.load import paths_of
from dxonnx.store.reader import MANIFEST, RunFolder


def without_folders(folder: RunFolder) -> Callable[[str], str]:
    """Turns a message that names the run's files into one with their bare names."""
    manifest = folder.manifest
    files = {
        *map(str, paths_of(folder.config)),
        *manifest.relative_paths,
        *(model.path for model in manifest.models),
    }
    paths = [PureWindowsPath(each) for each in (*files, str(folder.path.resolve() / MANIFEST))]
    parents = {each.parts for path in paths if path.anchor for each in path.parents[:-1]}
    absolute = (
        r"[/\\]".join(re.escape(part.rstrip("\\")) for part in parts)
        for parts in sorted(parents, key=len, reverse=True)
    )
    names = "|".join(re.escape(PureWindowsPath(each).name) for each in files)
    typed = rf"(?:[\w.~-]{{0,255}}[/\\]){{1,32}}(?=(?:{names})(?![\w-]))"  # as the user typed them
    choices = "|".join([typed, *(rf"{each}[/\\]" for each in absolute)])
    return partial(re.compile(rf"(?<![\w.~/\\-])(?:{choices})").sub, "")
