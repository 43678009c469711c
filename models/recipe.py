"""What the domain recipes share: the command line, the export step and the config template."""

import argparse
import json
import string
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dxonnx.core.config.load import load_config
from dxonnx.core.errors import DxonnxError
from dxonnx.tools.export import export_model


@dataclass(frozen=True)
class Recipe:
    folder: Path  # models/<domain>
    data: Path  # DATA/<domain>
    out: Path  # OUT/<domain>

    def export(self, code: str, name: str, shape: str, weights: Any = None) -> None:
        """Export `code`, a file:callable in the recipe's folder, as OUT/<domain>/<name>.onnx."""
        with tempfile.TemporaryDirectory() as scratch:
            file = None
            if weights is not None:
                import torch

                file = Path(scratch, "weights.pt")
                torch.save(weights, file)
            export_model(self.folder / code, self.model(name), weights=file, inputs=[shape])

    def model(self, name: str) -> Path:
        return self.out / f"{name}.onnx"

    def write_config(self, lists: Mapping[str, Sequence[str | float]] = {}) -> Path:
        """Fill in `$data` and the named lists of audit.toml.in, and write it as audit.toml."""
        values = {name: _toml_list(items) for name, items in lists.items()}
        values["data"] = json.dumps(self.data.as_posix(), ensure_ascii=False)[1:-1]
        template = string.Template((self.folder / "audit.toml.in").read_text(encoding="utf-8"))
        config = self.out / "audit.toml"
        config.write_text(template.substitute(values), encoding="utf-8")
        load_config(config)
        print(f"Wrote {config}")
        return config


def _toml_list(items: Sequence[str | float]) -> str:
    cells = [f"{json.dumps(item, ensure_ascii=False)}," for item in items]
    rows = ("    " + " ".join(cells[start : start + 4]) for start in range(0, len(cells), 4))
    return "\n".join(["[", *rows, "]"])


def predict(model: Path, batch: np.ndarray) -> np.ndarray:
    """An ONNX file's output for each row, so that the figures describe the files themselves."""
    import onnxruntime  # after dxonnx, which turns its telemetry off

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    rows = np.asarray(batch, np.float32)[:, None]
    return np.concatenate([session.run(None, {name: row})[0] for row in rows])


def main(script: str, prepare: Callable[[Recipe], object], needs: Sequence[str]) -> None:
    """Run the recipe in `script`, which reads the files `needs` under DATA/<domain>."""
    folder = Path(script).resolve().parent
    parser = argparse.ArgumentParser(description=f"Prepare the {folder.name} audit.")
    parser.add_argument("data", type=Path, help=f"the folder that holds {folder.name}/")
    parser.add_argument("out", type=Path, help=f"files that are lacking go to OUT/{folder.name}/")
    arguments = parser.parse_args()
    recipe = Recipe(folder, arguments.data.resolve() / folder.name, arguments.out / folder.name)
    for name in needs:
        if not (recipe.data / name).exists():
            parser.exit(2, f"{recipe.data / name}: no such file; see models/README.md\n")
    try:
        recipe.out.mkdir(parents=True, exist_ok=True)
        prepare(recipe)
    except (DxonnxError, OSError) as error:
        parser.exit(2, f"{error}\n")
