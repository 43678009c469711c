"""A comparison as `--json` prints it."""

from collections.abc import Sequence

from dxonnx.core.records.comparison import Condition, Cost, Drift, Estimate, Measures, Pair
from dxonnx.portable.arrays import Json
from dxonnx.store.reader import RunFolder


def comparison_summary(folder: RunFolder) -> Json:
    """A candidate with several heads lists them all, and has the figures of its worst."""
    manifest = folder.manifest
    comparison, names = manifest.comparison, [model.name for model in manifest.models]
    pairs, limits = (comparison.pairs, comparison.limits) if comparison else ([], [])
    checks, candidates = comparison.checks() if comparison else [], []
    costs = dict(enumerate(comparison.costs if comparison else []))
    for model in sorted({pair.candidate for pair in pairs}):
        own = [pair for pair in pairs if pair.candidate == model]
        checked = [each for each in limits if pairs[each.pair].candidate == model]
        entry = {"name": names[model], "sha256": manifest.models[model].sha256}
        candidates.append(
            entry
            | _pair(max(own, key=lambda pair: pair.severity))
            | _accuracy(own)
            | {
                "ok": all(each.passed for each in checks if each.pair.candidate == model),
                "cost": _cost(costs.get(model)),
                "measures": {k: v for pair in own[::-1] for k, v in pair.measures.items()},
                "limits": [
                    {"head": pairs[each.pair].head} | each.model_dump(exclude={"pair"})
                    for each in checked
                ],
                "heads": [_pair(pair) for pair in own if len(own) > 1],
            }
        )
    return {
        "ok": comparison is not None and comparison.ok,
        "out": str(folder.path),
        "reference": names[pairs[0].reference] if pairs else None,
        "seeds": comparison.seeds if comparison else 0,
        "provider": manifest.provider,
        "reference_cost": _cost(costs.get(pairs[0].reference)) if pairs else None,
        "timed_on": {key: manifest.environment.get(key) for key in ("cpu", "threads")},
        "candidates": candidates,
        "warnings": manifest.warnings,
    }


def _cost(cost: Cost | None) -> Json | None:
    if cost is None:
        return None
    own = cost.model_dump(exclude={"time_ratio"})
    return own | _estimates(time_ratio=cost.time_ratio) | {"slower": cost.is_slower}


def _accuracy(pairs: Sequence[Pair]) -> Json:
    """The labels belong to one head, which need not be the worst."""
    return next((_accuracies(pair.unchanged) for pair in pairs if pair.unchanged.accuracy), {})


def _pair(pair: Pair) -> Json:
    return (
        pair.model_dump(
            include={
                "head",
                "verdict",
                "reason",
                "seeds_needed",
                "possible_harm",
                "calls",
                "drift_unit",
            }
        )
        | _measures(pair.unchanged)
        | _estimates(own_drift=pair.own_drift, ratio=pair.ratio)
        | {
            "conditions": [_condition(each) for each in pair.conditions],
            "classes": [_named(each, each.name, each.stands_out) for each in pair.classes],
            "slices": [_named(each, each.name, each.stands_out) for each in pair.slices],
        }
        | pair.model_dump(mode="json", include={"causes", "figures", "measures", "worst"})
    )


def _named(measures: Measures, name: str, stands_out: bool) -> Json:
    return {"name": name, "stands_out": stands_out} | _measures(measures)


def _condition(condition: Condition) -> Json:
    own = _estimates(own_drift=condition.own_drift, own_flips=condition.own_flips)
    return (
        {"name": condition.name, "is_call": condition.is_call, "is_idle": condition.is_idle}
        | _measures(condition)
        | own
    )


def _measures(measures: Measures) -> Json:
    figures = _estimates(drift=measures.drift, flips=measures.flips) | _accuracies(measures)
    return {"seeds": measures.seeds, "nonfinite": measures.nonfinite} | figures


def _accuracies(measures: Measures) -> Json:
    accuracy = measures.accuracy
    return _estimates(accuracy_drop=accuracy.drop if accuracy else None) | {
        "accuracy": accuracy and accuracy.candidate,
        "reference_accuracy": accuracy and accuracy.reference,
    }


def _estimates(**estimates: Estimate | Drift | None) -> Json:
    fields: Json = {}
    for name, each in estimates.items():
        interval = [each.low, each.high] if each and each.high is not None else None
        fields |= {name: each and each.value, f"{name}_interval": interval}
    return fields
