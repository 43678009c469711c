"""Which pairs of models are a model and its copy. Verdicts and advice are for those alone."""

from dxonnx.backends.layers import FINAL_LAYERS
from dxonnx.core.records.comparison import PASSES, Pair
from dxonnx.store.manifest import Manifest


def is_unrelated(manifest: Manifest, pair: Pair) -> bool:
    """Only on evidence: their graphs are other networks, or their layers have nothing in common."""
    models = {pair.reference, pair.candidate}
    if pair.verdict in PASSES or any(set(each.models) == models for each in manifest.partings):
        return False
    if pair.related is False:  # a copy that lost an output has lost that output's weights too
        return not (pair.fault and manifest.command == "compare")
    return not (pair.causes or pair.fault) and _layers_were_compared(manifest, pair)


def _layers_were_compared(manifest: Manifest, pair: Pair) -> bool:
    """A run with findings then records a parting, unless the two were trained separately."""
    if manifest.command != "run" or not (manifest.is_finished and manifest.counts.findings):
        return False
    one, other = manifest.models[pair.reference], manifest.models[pair.candidate]
    has_failed = any(f"layers of {one.name} and {other.name}" in w for w in manifest.warnings)
    is_like_for_like = one.runtime == other.runtime and len(set(pair.precisions or ())) < 2
    covered = [each for at, each in enumerate(manifest.coverage) if at in pair.models]
    hidden = [any(layer.name not in FINAL_LAYERS for layer in each.layers) for each in covered]
    return is_like_for_like and not has_failed and hidden == [True, True]


def has_verdict(manifest: Manifest, pair: Pair) -> bool:
    """To name a reference is to ask for one, whatever the other models are."""
    is_asked = manifest.comparison is not None and manifest.comparison.reference is not None
    return is_asked or not is_unrelated(manifest, pair)
