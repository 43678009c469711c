"""reproduce.py, run as a vendor would: with nothing installed but the packages that it names."""

from functools import cache

from tests.forks import WarmPython

SAME = "as recorded (the audited file)"

_VENDORS_PACKAGES = """
import os, sys

allowed = {"numpy", "PIL", "onnxruntime", "tokenizers"} - set(WITHOUT.split())


class OnlyWhatAVendorHas:
    def __init__(self, finder):
        self.finder = finder

    def find_spec(self, name, path=None, target=None):
        spec, package = self.finder.find_spec(name, path, target), name.partition(".")[0]
        if package in allowed or package in sys.stdlib_module_names or package.startswith("_"):
            return spec
        folder = os.path.dirname(os.path.realpath(sys.argv[0]))
        return spec if spec and (spec.origin or "").startswith(folder) else None


sys.meta_path[:] = map(OnlyWhatAVendorHas, sys.meta_path)
if not WITHOUT:
    import numpy, onnxruntime, PIL.PngImagePlugin
"""


@cache
def _python(without):
    return WarmPython(f"WITHOUT = {without!r}{_VENDORS_PACKAGES}")


def reproduce(run, *arguments, cwd=None, without=""):
    done = _python(without).run("-P", run / "reproduce.py", *arguments, cwd=cwd or run)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, done.stdout + done.stderr


def code_of(run):
    """All the code that a run folder holds."""
    return "\n".join(path.read_text("utf-8") for path in sorted(run.rglob("*.py")))
