"""The audits of the example models: three frameworks, and two int8 copies that score alike."""

import shutil
from itertools import count
from pathlib import Path
from typing import NamedTuple

from dxonnx.api.jobs import EXAMPLES, audit
from dxonnx.core.config import load_config, validate_config
from dxonnx.core.progress import Listener
from dxonnx.store.reader import RunFolder
from dxonnx.store.writer import writing

_FRAMEWORK_SEEDS = {"limit": 100}
_COPY_SEEDS = {"offset": 100, "limit": 100}
_COPIES = "int8_faithful", "int8_spoiled"


class Demo(NamedTuple):
    frameworks: RunFolder
    copies: list[RunFolder]  # each against the float model, in a folder inside the first


def run_demo(out: Path | None, listener: Listener) -> Demo:
    if out is None:
        names = (Path("dxonnx-demo" + f"-{number}" * (number > 1)) for number in count(1))
        out = next(name for name in names if not name.exists())
    config = load_config(EXAMPLES / "demo.toml", seeds=_FRAMEWORK_SEEDS)
    frameworks = audit(config, out, listener)
    _pass_on(frameworks)
    with writing(out):
        shutil.copyfile(EXAMPLES / "seeds.npz", out / "digits.npz")
    quiet = Listener(listener.progress)  # their notes would only repeat those above
    return Demo(frameworks, [_audit_copy(name, out, quiet) for name in _COPIES])


def _audit_copy(name: str, out: Path, listener: Listener) -> RunFolder:
    """Each has its own search. In a shared one, the worse copy's splits would hide the other's."""
    models = [{"path": EXAMPLES / f"{each}.onnx", "divide": 255} for each in ("tensorflow", name)]
    settings = {
        "models": models,
        "seeds": {"path": EXAMPLES / "seeds.npz", **_COPY_SEEDS},
        "search": {"constraints": ["occlusion"], "reference": "tensorflow"},
    }
    folder = audit(validate_config(settings, None), out / name, listener)
    _pass_on(folder)
    return folder


def _pass_on(folder: RunFolder) -> None:
    """These models are ours to pass on, so the folder can stand alone."""
    with writing(folder.path):
        (folder.path / "models").mkdir()
        for entry in folder.config.models:
            shutil.copyfile(entry.path, folder.path / "models" / entry.path.name)
