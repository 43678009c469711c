"""`dxonnx mend` as a function."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from dxonnx.api.arguments import configured, listed
from dxonnx.api.calls import Data, Model, StrPath
from dxonnx.api.given import as_path
from dxonnx.audit.compare.limits import Limits
from dxonnx.core.progress import Listener


def mend(
    reference: Model | Mapping[str, Any] | None = None,
    candidate: Model | Mapping[str, Any] | None = None,
    *,
    out: StrPath,
    seeds: Data = None,
    labels: Data = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    max_drift: float | None = None,
    max_flips: float | None = None,
    max_accuracy_drop: float | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """What `dxonnx mend --json` prints. Models, seeds and settings are given as for `run`.

    Its `"ok"` says whether a file passes on the held-out seeds. Only then is `out` written.
    """
    from dxonnx.tools.mend import mend as find_cures  # which loads ONNX

    file = as_path(out, "out")
    limits = Limits(drift=max_drift, flips=max_flips, accuracy_drop=max_accuracy_drop)
    models = listed(reference, candidate)
    with configured(
        models, config, settings, seeds={"path": seeds, "labels": labels}, trust=trust
    ) as gathered:
        return asdict(find_cures(gathered, file, limits, Listener()))
