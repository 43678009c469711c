"""The text of reproduce.py, assembled from the code that the audit runs."""

from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

from dxonnx.core.errors import RunFolderError
from dxonnx.inputs.registry import encoder_types
from dxonnx.kinds.registry import KINDS, recognisers
from dxonnx.report.bundle import Bundle
from dxonnx.report.reproduce import main
from dxonnx.report.reproduce.folder import Kinds
from dxonnx.store.manifest import FORMAT
from dxonnx.store.migration import migrate
from dxonnx.store.reader import RunFolder

T = TypeVar("T")
Entries = tuple[tuple[str, type], ...]

_QUIET = 'os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it must be set before the import'


def script_source(folder: RunFolder) -> str:
    """A run folder only chooses among the registries' entries: none of its text becomes code."""
    manifest = folder.manifest
    decoder_types = {answer: each.decoder_type for answer, each in recognisers().items()}
    oracle_types = {name: kind.oracle for name, kind in KINDS.items()}
    encoders = [model.preprocess.get("encoder") for model in manifest.models]
    answers = [decoder.get("answer") for head in manifest.heads for decoder in head.decoders]
    oracles = [head.oracle.get("kind") for head in manifest.heads]
    return _assembled(
        folder.space.file_format,
        _used(folder, "encoder", encoder_types(), encoders),
        _used(folder, "answer", decoder_types, answers),
        _used(folder, "oracle", oracle_types, oracles),
        manifest.first_format < FORMAT,
    )


def _used(
    folder: RunFolder, what: str, registry: Mapping[str, T], names: list[Any]
) -> tuple[tuple[str, T], ...]:
    for name in names:
        if name not in list(registry):
            raise RunFolderError(
                f"{folder.path / 'run.json'}: this release knows no {what} of the kind {name!r:.80}"
            )
    return tuple(entry for entry in registry.items() if entry[0] in names)


@cache
def _assembled(
    files: type, encoders: Entries, decoders: Entries, oracles: Entries, is_older: bool
) -> str:
    registries = {"encoders": encoders, "decoders": decoders, "oracles": oracles}
    kinds = [files, *(kind for entries in registries.values() for _, kind in entries)]
    bundle = Bundle([*kinds, *([migrate] if is_older else []), Kinds, main.start])
    arguments = [f"files={bundle.name(files)}"]
    for key, entries in registries.items():
        listing = ", ".join(f'"{name}": {bundle.name(kind)}' for name, kind in entries)
        arguments.append(f"{key}={{{listing}}}")
    if is_older:
        arguments.append(f"migrate={bundle.name(migrate)}")
    ending = [
        'if __name__ == "__main__":',
        f"    {bundle.name(main.start)}(",
        f"        {bundle.name(Kinds)}(",
        *(f"            {argument}," for argument in arguments),
        "        )",
        "    )",
    ]
    standard, others = bundle.imports("os")
    opening = [f'"""{main.__doc__}"""', standard, _QUIET, others]
    return "\n\n\n".join(["\n\n".join(opening), *bundle.sections(), "\n".join(ending)]) + "\n"
