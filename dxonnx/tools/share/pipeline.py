"""Write the zip, and say what it holds."""

import json
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from dxonnx.core.destinations import check_new_file, staged
from dxonnx.core.errors import ConfigError, RunFolderError
from dxonnx.core.progress import Listener, Progress
from dxonnx.core.records.findings import Finding
from dxonnx.inputs.registry import input_view
from dxonnx.portable.arrays import Json
from dxonnx.portable.reproduce.bundle import BUNDLE
from dxonnx.report.script import script_files
from dxonnx.store.reader import RunFolder
from dxonnx.tools.share import page
from dxonnx.tools.share.cases import Cases
from dxonnx.tools.share.description import describe_run
from dxonnx.tools.share.entries import Entries
from dxonnx.tools.share.unread import Unread

_UNIX, _ORDINARY_FILE = 3, 0o100644 << 16  # the same on every machine


def share_run(run: Path, name: str, out: Path, listener: Listener) -> Json:
    """What `--json` prints."""
    check_new_file(out)
    folder = RunFolder(run)
    names = [model.name for model in folder.manifest.models]
    if name not in names:
        raise ConfigError(f"{run}: has no model named {name!r}; its models are {', '.join(names)}")
    with staged(out) as draft, zipfile.ZipFile(draft, "w") as archive:
        held = _fill(partial(_add, archive), folder, names.index(name), listener)
        files = archive.namelist()
    return {"out": str(out), "model": name, **held, "bytes": out.stat().st_size, "files": files}


def _add(archive: zipfile.ZipFile, name: str, content: bytes) -> None:
    entry = zipfile.ZipInfo(name)  # dated 1980
    entry.create_system, entry.external_attr = _UNIX, _ORDINARY_FILE
    archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def _fill(
    write: Callable[[str, bytes], None], folder: RunFolder, at: int, listener: Listener
) -> Json:
    findings, entries, unread = Cases(folder, at), Entries(folder, at, write), Unread(folder, at)
    cards, lines, labelled, natural = [], [], 0, 0
    for number, cases in enumerate(findings, 1):
        listener.progress(Progress("Packing the findings", number))
        sides = []
        for case, tag in zip(map(unread.blanked, cases), ("", "-strongest"), strict=False):
            entry, shown = entries.add(case, f"{number:04d}{tag}"), []
            if number <= page.ILLUSTRATED or case.is_natural:
                shown = page.exhibits(folder, at, case, entries.names_of(entry["head"]))
            sides.append((entry, shown))
        line = sides[0][0] | {"strongest": sides[1][0] if sides[1:] else None}
        lines.append(json.dumps(line) + "\n")
        cards.append(sides)
        labelled += cases[0].label is not None
        natural += cases[0].is_natural
    if not lines:
        name = folder.manifest.models[at].name
        cause = f"{folder.path}: no finding concerns {name}, so there is nothing to share"
        raise RunFolderError(". ".join([cause, *findings.notes]))
    for note in findings.notes:
        listener.note(note)
    bundle = describe_run(folder, at, entries.class_names, entries.categories)
    inputs = input_view(folder.space)
    legend = inputs.legend if entries.seeds else ()
    write(Finding.log, "".join(lines).encode())
    write(BUNDLE, json.dumps(bundle, indent=1).encode())
    write("report.html", page.render(bundle, cards, legend, natural).encode())
    for name, content in script_files(folder, [at]).items():
        write(name, content)
    return {
        "findings": len(lines),
        "natural": natural,
        "inputs": entries.inputs,
        "seeds": entries.seeds,
        "labelled": labelled,
        "input_kind": inputs.seeds(),
        "warnings": findings.notes,
    }
