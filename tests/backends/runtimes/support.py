import json
import subprocess
import sys
import tempfile
from pathlib import Path

import dxonnx


def compared(*models, seeds="seeds.npy", **given):
    """The first candidate, and the run's record."""
    out = Path(tempfile.mkdtemp(dir="."), "compared")
    result = dxonnx.compare(*models, seeds=seeds, out=out, **given)
    return result["candidates"][0], json.loads((out / "run.json").read_text()) | {"out": out}


def searched(*models, limit=8, **given):
    settings = {"seeds": {"limit": limit}, "search": {"effort": 0.3}}
    given |= {"seeds": "seeds.npy", "constraints": ["linf:eps=40"], "settings": settings}
    dxonnx.run(models, out="run", **given)
    manifest = json.loads(Path("run/run.json").read_text())
    assert manifest["validation"]["held"] == manifest["counts"]["findings"] > 0
    return manifest


def reproduced(isolated=True):
    command = [sys.executable, *(["-I"] if isolated else []), "run/reproduce.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
