"""The text of reproduce.py: `standalone.py`, with the one module that it imports written in."""

from importlib.resources import files

_IMPORT = "from dxonnx.inputs.transform import Array, transform\n"


def script_source() -> str:
    """The same for every run. Nothing from a run folder is ever pasted into code."""
    script = files("dxonnx.report").joinpath("standalone.py").read_text("utf-8")
    module = files("dxonnx.inputs").joinpath("transform.py").read_text("utf-8")
    _, _, code = module.split('"""', 2)
    return script.replace(_IMPORT, f"# Preprocessing, exactly as in the audit.{code[1:]}\n")
