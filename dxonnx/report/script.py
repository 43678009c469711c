"""reproduce.py, and beside it a plain copy of the modules that it needs."""

import json
import pkgutil
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dxonnx.bindings import runners
from dxonnx.bindings.sources.child import SERVER
from dxonnx.core.errors import RunFolderError
from dxonnx.inputs.registry import encoder_type
from dxonnx.kinds.registry import KINDS, recogniser_of
from dxonnx.portable import reproduce
from dxonnx.portable.migration import heads_on_record
from dxonnx.portable.runner import runtime_of
from dxonnx.report.modules import copy_of, place_of
from dxonnx.store.reader import RunFolder
from dxonnx.store.writer import write_whole, writing

SCRIPT = "reproduce.py"
CODE = "reproduce-code"  # no module can have this name, so it hides none from anyone in the folder

_FOR_A_RUN = {
    "driver": "main",
    "usage": """python reproduce.py [FINDING] [MODEL...]

FINDING is a finding's number in the report, or its file; the default is 1, the top finding.
MODEL is a model file, NAME=FILE, or a folder that holds model files. For a model that is not
found, the recorded prediction stands in, so one model of your own is enough.""",
    "statuses": "0 the models disagree; 1 they agree; 2 the finding could not be run.",
}
_FOR_A_BUNDLE = {
    "driver": "bundle",
    "usage": """python reproduce.py FINDING NAME=FILE

FINDING is a finding's number in report.html, or its file. NAME is your model's name in the
report, and FILE is your model: the audited file, or a later release.""",
    "statuses": "0 it gives the recorded answer; 1 it gives another; 2 it could not be run.",
}

_TEXT = '''\
"""Reproduce one finding of this audit. dxonnx need not be installed.

    {usage}

It needs your model's runtime, such as onnxruntime, and NumPy; Pillow for images, tokenizers for
text, Jinja2 for chats, and soxr to resample sound. All other code that it runs is in
{code}/, beginning with dxonnx/portable/reproduce/{driver}.py.

Exit status: {statuses}
"""

import os
import sys

KINDS = {kinds}

if __name__ == "__main__":
    if "-h" in sys.argv or "--help" in sys.argv:
        print(__doc__)
        sys.exit(0)

    # Import from the copy before any installed dxonnx, and from nowhere else in this folder.
    folder = os.path.dirname(os.path.realpath(__file__))
    code = os.path.join(folder, "{code}")
    sys.path = [code, *(each for each in sys.path if os.path.realpath(each) != folder)]
    sys.dont_write_bytecode = True
    try:
        os.stat(code)
        import typing

        vars(typing).setdefault("Self", typing.Any)  # Python 3.10 lacks it
        from dxonnx.portable.reproduce.{driver} import main
    except (ImportError, OSError) as error:
        print("reproduce.py: needs NumPy, and {code}/ beside it:", error, file=sys.stderr)
        sys.exit(2)
    sys.exit(main(KINDS, folder, sys.argv[1:]))
'''


def write_script(folder: RunFolder) -> None:
    """Nothing is kept of an earlier copy, which may be stale or come from anyone."""
    files, code = script_files(folder), folder.path / CODE
    script = files.pop(SCRIPT)
    with writing(code):
        if code.is_dir() and not code.is_symlink():
            shutil.rmtree(code)
        code.unlink(missing_ok=True)
        for name, content in files.items():
            (folder.path / name).parent.mkdir(parents=True, exist_ok=True)
            (folder.path / name).write_bytes(content)
    write_whole(folder.path / SCRIPT, [script])


def script_files(folder: RunFolder, models: Sequence[int] | None = None) -> dict[str, bytes]:
    """The script and its modules by their paths, for the run folder, or for the bundle that
    is shared with the maker of the model at the one place in `models`.

    A run folder only chooses among the registries' entries: none of its text becomes code.
    """
    manifest = folder.manifest
    places = range(len(manifest.models)) if models is None else models
    wording = _FOR_A_RUN if models is None else _FOR_A_BUNDLE
    entries = [manifest.models[at] for at in places]
    encoders = [entry.preprocess.get("encoder") for entry in entries]
    answers = [head.decoders[at].get("answer") for head in manifest.heads for at in places]
    oracles = [head.oracle.get("kind") for head in manifest.heads]
    tables = {
        "encoders": _used(folder.path, "encoder", encoder_type, encoders),
        "decoders": _used(folder.path, "answer", _decoder_type, answers),
        "oracles": _used(folder.path, "oracle", _oracle_type, oracles),
        "runners": _runners([runtime_of(vars(entry)) for entry in entries]),
    }
    single = {"files": place_of(folder.space.file_format)}
    if manifest.first_format == 1 and models is None:
        single["from_format_1"] = place_of(heads_on_record)
    used = [place for table in (single, *tables.values()) for place in table.values()]
    if "source" in tables["runners"]:
        used.append(SERVER)  # which that runner starts in another interpreter
    driver = f"{reproduce.__name__}.{wording['driver']}"
    modules = frozenset(place.partition(":")[0] for place in [*used, driver])
    script = _TEXT.format(kinds=json.dumps(single | tables, indent=4), code=CODE, **wording)
    copies = {f"{CODE}/{name}": content for name, content in copy_of(modules).items()}
    return {SCRIPT: script.encode(), **copies}


def _used(
    path: Path, what: str, find: Callable[[object], type | None], names: list[Any]
) -> dict[str, str]:
    places = {}
    for name in names:
        if (found := find(name)) is None:
            raise RunFolderError(
                f"{path / 'run.json'}: this release knows no {what} of the kind {name!r:.80}"
            )
        places[name] = place_of(found)
    return places


def _decoder_type(answer: object) -> type | None:
    recogniser = recogniser_of(answer)
    return recogniser.decoder_type if recogniser else None


def _oracle_type(kind: object) -> type | None:
    return KINDS[str(kind)].oracle if kind in list(KINDS) else None


def _runners(runtimes: list[str]) -> dict[str, str]:
    """None is imported here. The script refuses a model whose runtime has no runner."""
    names = [module.name for module in pkgutil.iter_modules(runners.__path__)]
    return {name: f"{runners.__name__}.{name}:ModelRunner" for name in names if name in runtimes}
