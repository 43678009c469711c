"""The text of reproduce.py: `standalone.py`, with the modules that it imports written in."""

from importlib.resources import files

from dxonnx.run_folder import RunFolder

_TRANSFORM = "from dxonnx.preprocessing.transform import Array, transform\n"
_HEAD = "from dxonnx.model.head import Head\n"


def script_source(folder: RunFolder | None = None) -> str:
    """The same for every run. Nothing from a run folder is ever pasted into code."""
    script = files("dxonnx.report").joinpath("standalone.py").read_text("utf-8")
    transform = _code("dxonnx.preprocessing", "transform.py")
    head = _code("dxonnx.model", "head.py").replace(
        "from dxonnx.preprocessing.transform import Array\n", ""
    )
    script = script.replace(_TRANSFORM, f"# Preprocessing, exactly as in the audit.{transform}\n")
    return script.replace(_HEAD, f"# Reading an output, exactly as in the audit.{head}\n")


def _code(package: str, name: str) -> str:
    """A module without its docstring."""
    return files(package).joinpath(name).read_text("utf-8").split('"""', 2)[2][1:]
