import os
import zipfile
from pathlib import Path

import pytest

from dxonnx.core.errors import DxonnxError
from dxonnx.tools.export import export_model
from tests.builders import session

OUT = Path("out.onnx")
MARKER = Path("marker")


class Marker:
    """Leaves a folder in the test's own directory if it is ever unpickled."""

    def __reduce__(self):
        return os.mkdir, (str(MARKER.absolute()),)


def run_onnx(*arrays):
    opened = session(OUT)
    names = [each.name for each in opened.get_inputs()]
    return opened.run(None, dict(zip(names, arrays, strict=True)))


def refusal(source, out=OUT, **flags):
    """The one-line message of an export that must fail and leave the folder as it was."""

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before = contents()
    with pytest.raises(DxonnxError) as caught:
        export_model(source, out, **flags)
    assert contents() == before
    assert "\n" not in str(caught.value)
    return str(caught.value)


def rewrite_zip(source, target, edit):
    """Copy an archive, passing each member's name and content through `edit`."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, edit(name, old.read(name)))
