"""Write the zip, and say what it holds."""

import json
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from pathlib import Path

from dxonnx.core.destinations import check_new_file
from dxonnx.core.errors import ConfigError, RunFolderError
from dxonnx.core.progress import Listener, Progress
from dxonnx.core.records.findings import Finding
from dxonnx.inputs.registry import INPUTS
from dxonnx.portable.arrays import Json
from dxonnx.portable.reproduce.bundle import BUNDLE
from dxonnx.report.script import script_files
from dxonnx.store.reader import RunFolder
from dxonnx.store.writer import write_whole
from dxonnx.tools.share import page
from dxonnx.tools.share.cases import Case, Cases
from dxonnx.tools.share.description import describe_run
from dxonnx.tools.share.entries import Entries
from dxonnx.tools.share.unread import Unread

_CHUNK = 2**20
_UNIX, _ORDINARY_FILE = 3, 0o100644 << 16  # the same on every machine


def share_run(run: Path, name: str, out: Path, listener: Listener) -> Json:
    """What `--json` prints."""
    check_new_file(out)
    folder = RunFolder(run)
    names = [model.name for model in folder.manifest.models]
    if name not in names:
        raise ConfigError(f"{run}: has no model named {name!r}; its models are {', '.join(names)}")
    at = names.index(name)
    findings = iter(Cases(folder, at))
    if (first := next(findings, None)) is None:
        cause = f"{run}: no finding concerns {name}, so there is nothing to share"
        if folder.manifest.comparison and folder.manifest.command != "compare":
            cause += ". For differences on unchanged seeds, share the folder of `dxonnx compare`"
        raise RunFolderError(cause)
    with tempfile.TemporaryFile() as scratch:
        with zipfile.ZipFile(scratch, "w") as archive:
            held = _fill(partial(_add, archive), folder, at, chain([first], findings), listener)
            files = archive.namelist()
        scratch.seek(0)
        out.parent.mkdir(parents=True, exist_ok=True)
        write_whole(out, iter(partial(scratch.read, _CHUNK), b""))
    return {"out": str(out), "model": name, **held, "bytes": out.stat().st_size, "files": files}


def _add(archive: zipfile.ZipFile, name: str, content: bytes) -> None:
    entry = zipfile.ZipInfo(name)  # dated 1980
    entry.create_system, entry.external_attr = _UNIX, _ORDINARY_FILE
    archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def _fill(
    write: Callable[[str, bytes], None],
    folder: RunFolder,
    at: int,
    findings: Iterable[list[Case]],
    listener: Listener,
) -> Json:
    entries, cards, lines, labelled = Entries(folder, at, write), [], [], 0
    unread = Unread(folder, at)
    for number, cases in enumerate(findings, 1):
        listener.progress(Progress("Packing the findings", number))
        sides = []
        for case, tag in zip(map(unread.blanked, cases), ("", "-strongest"), strict=False):
            entry, shown = entries.add(case, f"{number:04d}{tag}"), []
            if number <= page.ILLUSTRATED:
                shown = page.exhibits(folder, at, case, entries.names_of(entry["head"]))
            sides.append((entry, shown))
        line = sides[0][0] | {"strongest": sides[1][0] if sides[1:] else None}
        lines.append(json.dumps(line) + "\n")
        cards.append(sides)
        labelled += cases[0].label is not None
    bundle = describe_run(folder, at, entries.class_names, entries.categories)
    inputs = INPUTS[folder.space.kind].view(folder.space)
    legend = inputs.legend if entries.seeds else ()
    write(Finding.log, "".join(lines).encode())
    write(BUNDLE, json.dumps(bundle, indent=1).encode())
    write("report.html", page.render(bundle, cards, legend).encode())
    for name, content in script_files(folder, [at]).items():
        write(name, content)
    return {
        "findings": len(lines),
        "inputs": entries.inputs,
        "seeds": entries.seeds,
        "labelled": labelled,
        "input_kind": inputs.seeds(),
    }
