"""The demo: three frameworks, two int8 copies that score alike, and the spoiled one mended."""

import shutil
from itertools import count
from pathlib import Path
from typing import NamedTuple

from dxonnx.api.jobs import EXAMPLES, audit
from dxonnx.audit.compare.limits import Limits
from dxonnx.core.config import Config, load_config, validate_config
from dxonnx.core.progress import Listener
from dxonnx.store.reader import RunFolder
from dxonnx.store.writer import writing
from dxonnx.tools.mend import mend
from dxonnx.tools.mend.result import Mend

_FRAMEWORK_SEEDS = {"limit": 100}
_COPY_SEEDS = {"offset": 100, "limit": 100}
_MEND_SEEDS = {"offset": 200}  # the 300 digits that neither audit has seen
_COPIES = "int8_faithful", "int8_spoiled"


class Demo(NamedTuple):
    frameworks: RunFolder
    copies: list[RunFolder]  # each against the float model, in a folder inside the first
    mended: Mend


def run_demo(out: Path | None, listener: Listener) -> Demo:
    if out is None:
        names = (Path(f"dxonnx-demo-{n}" if n > 1 else "dxonnx-demo") for n in count(1))
        out = next(name for name in names if not name.exists())
    config = load_config(EXAMPLES / "demo.toml", seeds=_FRAMEWORK_SEEDS)
    frameworks = audit(config, out, listener)
    _pass_on(frameworks)
    with writing(out):
        shutil.copyfile(EXAMPLES / "seeds.npz", out / "digits.npz")
    quiet = Listener(listener.progress)  # their notes would only repeat those above
    copies = [_audit_copy(name, out, quiet) for name in _COPIES]
    spoiled = _beside_reference("int8_spoiled", _MEND_SEEDS)
    return Demo(frameworks, copies, mend(spoiled, out / "int8_mended.onnx", Limits(), quiet))


def _audit_copy(name: str, out: Path, listener: Listener) -> RunFolder:
    """Each has its own search. In a shared one, the worse copy's splits would hide the other's."""
    folder = audit(_beside_reference(name, _COPY_SEEDS), out / name, listener)
    _pass_on(folder)
    return folder


def _beside_reference(name: str, seeds: dict[str, int]) -> Config:
    models = [{"path": EXAMPLES / f"{each}.onnx", "divide": 255} for each in ("tensorflow", name)]
    settings = {
        "models": models,
        "seeds": {"path": EXAMPLES / "seeds.npz", **seeds},
        "search": {"constraints": ["occlusion"], "reference": "tensorflow"},
    }
    return validate_config(settings, None)


def _pass_on(folder: RunFolder) -> None:
    """These models are ours to pass on, so the folder can stand alone."""
    with writing(folder.path):
        (folder.path / "models").mkdir()
        for entry in folder.config.models:
            shutil.copyfile(entry.path, folder.path / "models" / entry.path.name)
