"""The commands that a report suggests, ready to paste."""

from pathlib import Path

from dxonnx.core.shell import quote
from dxonnx.report.opening import has_reference, ranked
from dxonnx.store.manifest import Manifest


def blamed_pairs(manifest: Manifest) -> list[tuple[int, int]]:
    """The references and candidates, worst first, that differ and may be a model and its copy."""
    related = [each.models for each in manifest.partings]
    if not (pairs := ranked(manifest.comparison)):
        return related
    apart = [(pair.reference, pair.candidate) for pair in pairs if pair.verdict != "same"]
    return [pair for pair in dict.fromkeys(apart) if has_reference(manifest) or pair in related]


def blame_command(manifest: Manifest, pair: tuple[int, int], folder: Path = Path()) -> str:
    """config.toml gives the seeds and each model's preprocessing, which flags alone cannot."""
    models = [manifest.models[at] for at in pair]
    files = [folder / (model.relative_path or model.path) for model in models]
    if len(manifest.models) == 2 and pair == (0, 1):  # the paths would only repeat config.toml's
        files = []
    words = [*files, "--config", folder / "config.toml"]
    return " ".join(["dxonnx blame", *map(quote, words)])
