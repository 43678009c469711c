"""The text of the config that `dxonnx init` writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dxonnx.core.config import SeedsConfig, relative_path
from dxonnx.core.config.load import map_paths
from dxonnx.core.config.toml_text import assignments, comment, header
from dxonnx.inputs.base.setup import InputSetup
from dxonnx.setup.init.evidence import Choice


def config_text(
    choices: Sequence[Choice],
    seeds: SeedsConfig,
    inputs: InputSetup[Any],
    oracles: Mapping[str | None, list[str]],
    folder: Path,
    unconfirmed: Mapping[int, Mapping[str, Any]],
) -> str:
    """`oracles` has the lines of each head's table, or of `[oracle]` itself under `None`.

    Paths are written relative to `folder`. The `unconfirmed` keys of a model are commented out.
    """
    check = "Check that" if inputs.preamble else "Check each entry"
    lines = comment(
        f"Written by dxonnx init. Paths are relative to this file. {inputs.preamble}".strip()
        + f" {check} against what its vendor says: wrong preprocessing looks like a faulty model."
    )
    for at, choice in enumerate(choices):
        lines += ["", "[[models]]", *assignments({"path": _relative(choice.path, folder)})]
        lines += comment(f"{choice.convention}: {choice.evidence}.")
        lines += comment(f"{choice.certainty.capitalize()}. {choice.reason}")
        lines += assignments(map_paths(choice.keys, lambda path: _relative(path, folder)))
        guess = "\n".join(assignments(unconfirmed.get(at, {})))
        lines += [f"# {line}" for line in guess.split("\n") if line]
    given = seeds.model_dump(exclude_defaults=True)
    paths = {key: _relative(path, folder) for key, path in given.items() if isinstance(path, Path)}
    lines += ["", "[seeds]", *assignments(given | paths), *inputs.seeds_lines(seeds)]
    for head, own in oracles.items():
        lines += ["", "[oracle]" if head is None else header("oracle", "heads", head), *own]
    if sections := inputs.sections():
        lines += ["", *sections]
    return "\n".join(lines) + "\n"


def _relative(path: Path, folder: Path) -> str:
    text = relative_path(path, folder) or (path.parent.resolve() / path.name).as_posix()
    return f"./{text}" if text.startswith("~") else text
