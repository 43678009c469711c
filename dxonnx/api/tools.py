"""The functions that make no run folder. Each imports its own tool, since some load ONNX."""

from collections.abc import Mapping
from dataclasses import asdict
from numbers import Integral
from typing import Any

from dxonnx.api.arguments import Data, Model, Models, StrPath, configured, listed
from dxonnx.api.given import as_path
from dxonnx.audit.compare.limits import Limits
from dxonnx.core.errors import ConfigError
from dxonnx.core.progress import Listener


def blame(
    reference: Model | Mapping[str, Any] | None = None,
    candidate: Model | Mapping[str, Any] | None = None,
    *,
    seeds: Data = None,
    mend: StrPath | None = None,
    keep: int | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """What `dxonnx blame --json` prints. Models, seeds and settings are given as for `run`.

    `mend` names a new file for the candidate with its worst `keep` parts restored.
    """
    from dxonnx.tools.blame import blame as find_culprits

    if not isinstance(keep, Integral | None):
        raise ConfigError(f"keep must be a whole number, not {keep!r:.60}")
    file = None if mend is None else as_path(mend, "mend")
    models = listed(reference, candidate)
    with configured(models, config, settings, seeds={"path": seeds}, trust=trust) as gathered:
        return asdict(find_culprits(gathered, Listener(), mend=file, keep=keep and int(keep)))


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
    from dxonnx.tools.mend import mend as find_cures

    file = as_path(out, "out")
    limits = Limits(drift=max_drift, flips=max_flips, accuracy_drop=max_accuracy_drop)
    models = listed(reference, candidate)
    with configured(
        models, config, settings, seeds={"path": seeds, "labels": labels}, trust=trust
    ) as gathered:
        return asdict(find_cures(gathered, file, limits, Listener()))


def measure_coverage(
    models: Models = (),
    *,
    seeds: Data = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    subset: bool = False,
    trust: bool = False,
) -> dict[str, Any]:
    """What `dxonnx coverage --json` prints. Models and seeds are given as for `run`."""
    from dxonnx.tools.coverage import measure_coverage as measure

    with configured(models, config, settings, seeds={"path": seeds}, trust=trust) as gathered:
        return asdict(measure(gathered, Listener(), subset=subset))


def record(
    reference: Models = (),
    deployed: Models = (),
    *,
    out: StrPath,
    seeds: Data = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """What `dxonnx record --json` prints. Models, seeds and settings are given as for `compare`."""
    from dxonnx.audit.compare.recording import write_inputs

    file, models = as_path(out, "out"), listed(reference, deployed)
    with configured(models, config, settings, seeds={"path": seeds}, trust=trust) as gathered:
        return asdict(write_inputs(gathered, file, Listener()))
