"""reproduce.py, run as a vendor would: with nothing installed but the packages that it names."""

import subprocess
import sys

SAME = "as recorded (the audited file)"

_LAUNCHER = """
import os, runpy, sys

allowed = {"numpy", "PIL", "onnxruntime", "tokenizers"} - set(sys.argv[1].split())
del sys.argv[:2]
folder = os.path.dirname(os.path.realpath(sys.argv[0]))


class OnlyWhatAVendorHas:
    def __init__(self, finder):
        self.finder = finder

    def find_spec(self, name, path=None, target=None):
        spec, package = self.finder.find_spec(name, path, target), name.partition(".")[0]
        if package in allowed or package in sys.stdlib_module_names or package.startswith("_"):
            return spec
        return spec if spec and (spec.origin or "").startswith(folder) else None


sys.meta_path[:] = map(OnlyWhatAVendorHas, sys.meta_path)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def reproduce(run, *arguments, cwd=None, without=""):
    script = [run / "reproduce.py", *map(str, arguments)]
    command = [sys.executable, "-P", "-c", _LAUNCHER, without, *script]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=cwd or run)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, done.stdout + done.stderr


def code_of(run):
    """All the code that a run folder holds."""
    return "\n".join(path.read_text("utf-8") for path in sorted(run.rglob("*.py")))
