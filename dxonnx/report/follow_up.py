"""What to do next, with commands that are ready to paste.

Each takes the run folder as the terminal sees it, or `None` for a page, whose commands are run in
that folder and hold no path of the machine.
"""

from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from dxonnx.audit.compare.verdict import CLOSE_SEEDS, FEWEST_SEEDS
from dxonnx.core.records.comparison import PASSES, Pair
from dxonnx.core.shell import quote
from dxonnx.report.kinship import is_unrelated
from dxonnx.report.opening import ranked
from dxonnx.store.manifest import Manifest

_APART = "differs", "broken"
_MEND_LIMITS = "--max-drift", "--max-flips", "--max-accuracy-drop"
_MEND_SEEDS = CLOSE_SEEDS + FEWEST_SEEDS  # some to choose cures on, and the others for its verdict


class Step(NamedTuple):
    text: str
    command: str


def blamed_pairs(manifest: Manifest) -> list[tuple[int, int]]:
    """The references and candidates, worst first, that differ and may be a model and its copy."""
    related = [each.models for each in manifest.partings]
    if not (pairs := ranked(manifest.comparison)):
        return related
    explained = {pair.models for pair in pairs if pair.causes or pair.fault}
    apart = [
        pair.models
        for pair in pairs
        if pair.verdict != "same"
        and _are_onnx(manifest, pair)
        and not is_unrelated(manifest, pair)
        and (pair.models in related or (pair.models not in explained and pair.verdict in _APART))
    ]
    return list(dict.fromkeys(apart))


def blame_command(manifest: Manifest, pair: tuple[int, int], folder: Path | None = None) -> str:
    return _command("blame", _models(manifest, pair, folder), folder)


def next_step(manifest: Manifest, pair: Pair, is_fit: bool, folder: Path | None = None) -> Step:
    """For a candidate, by its worst pair. `is_fit` is whether it can ship."""
    models = _models(manifest, pair.models, folder)
    flags = manifest.comparison.flags if manifest.comparison else []

    def again(*more: str) -> str:
        return _command("compare", models, folder, *more, *flags, _out("again", folder))

    searched = models
    if manifest.models[pair.candidate].runtime == "recorded":  # it takes no new inputs
        searched = [_called(manifest, pair.reference, is_local=folder is not None), "DEPLOYED_FILE"]
    search = _command("run", searched, folder, _out("search", folder))
    if is_fit:
        return Step("That holds for everyday inputs. A search shows how bad it can get.", search)
    if any(each.causes for each in ranked(manifest.comparison) if each.models == pair.models):
        return Step("Correct the mistake named here, and compare again.", again())
    if is_unrelated(manifest, pair):
        text = (
            "It is another network, and no copy, so there is nothing to mend. Judge it by its "
            "accuracy. A search shows where the two disagree."
        )
        return Step(text, search)
    if pair.fault:
        return Step("Export or convert it anew, and compare again.", again())
    if pair.verdict == "unsure" and pair.seeds_needed:
        total = pair.unchanged.seeds + pair.seeds_needed
        return Step(f"Compare again, on at least {total:,} seeds.", again(_more(manifest, total)))
    if pair.verdict == "unsure" and not flags:
        text = "Remove that obstacle and compare again, or let a limit of your own decide."
        return Step(text, again("--max-drift DRIFT"))
    if len({(manifest.models[at].path, manifest.models[at].sha256) for at in pair.models}) == 1:
        text = "It is the same file, so change how it is run or fed, such as its precision."
        return Step(text, again())
    if not _are_onnx(manifest, pair):
        text = "Convert it anew with other settings, such as better calibration, and compare again."
        return Step(text, again())
    if pair.precisions and pair.precisions[1] != "float32":
        limits = [flag for flag in flags if flag.startswith(_MEND_LIMITS)]
        is_short = not limits and pair.unchanged.seeds < _MEND_SEEDS
        more = _more(manifest, _MEND_SEEDS) if is_short else ""
        command = _command("mend", models, folder, more, *limits, _out("mended.onnx", folder))
        return Step("Mend it. This writes the smallest copy that it can find that passes.", command)
    why = "its drift" if pair.verdict in PASSES else "the difference"
    return Step(f"Find the nodes that {why} comes from.", _command("blame", models, folder))


def _are_onnx(manifest: Manifest, pair: Pair) -> bool:
    return all(manifest.models[at].runtime == "onnxruntime" for at in pair.models)


def _command(name: str, models: list[str], folder: Path | None, *more: str) -> str:
    """config.toml gives the seeds and each model's preprocessing, which flags alone cannot."""
    config = quote((folder or Path()) / "config.toml")
    return " ".join(["dxonnx", name, *map(quote, models), "--config", config, *filter(None, more)])


def _out(name: str, folder: Path | None) -> str:
    return f"--out {quote(folder.parent / name) if folder else f'../{name}'}"


def _more(manifest: Manifest, total: int) -> str:
    seeds = _table(manifest.settings.get("seeds"))
    if manifest.comparison and manifest.comparison.available == seeds.get("limit"):
        return f"--limit {total}"
    if manifest.comparison and manifest.comparison.available >= total:
        return ""
    return (
        "--seeds MORE_SEEDS --labels THEIR_LABELS" if seeds.get("labels") else "--seeds MORE_SEEDS"
    )


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _models(manifest: Manifest, pair: tuple[int, int], folder: Path | None) -> list[str]:
    if len(manifest.models) == 2 and pair == (0, 1):  # they would only repeat config.toml's
        return []
    return [_called(manifest, at, is_local=folder is not None) for at in pair]


def _called(manifest: Manifest, model: int, *, is_local: bool) -> str:
    """The shortest word that picks its entry of config.toml. Outside the run folder, that could
    be the name of some other file, so there it is the path."""
    own = manifest.models[model]
    if is_local:
        path = Path(own.path).parent.resolve() / Path(own.path).name
        return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    paths = [PureWindowsPath(each.path).parts for each in manifest.models]
    parts = paths.pop(model)
    entry = _table(dict(enumerate(manifest.settings.get("models") or ())).get(model))
    if entry.get("name") and any(other[-1:] == parts[-1:] for other in paths):
        return own.name
    unique = (n for n in range(1, len(parts)) if all(other[-n:] != parts[-n:] for other in paths))
    return "/".join(parts[-next(unique, 1) :])
