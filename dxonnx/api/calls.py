"""The functions that make a run folder. Their results are the plain data that `--json` prints."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from dxonnx.api import jobs
from dxonnx.api.arguments import Data, Model, Models, StrPath, configured, listed
from dxonnx.api.folders import Run
from dxonnx.api.given import as_path
from dxonnx.audit.compare.limits import Limits, verdicts_in
from dxonnx.core.errors import ConfigError
from dxonnx.core.progress import Listener
from dxonnx.report import junit_guard
from dxonnx.store.certificates import SAMPLES
from dxonnx.store.proof import SEED_TIME


def run(
    models: Models = (),
    *,
    out: StrPath,
    seeds: Data = None,
    labels: Data = None,
    config: StrPath | None = None,
    constraints: Sequence[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    workers: int | None = None,
    ray_address: str | None = None,
    trust: bool = False,
) -> Run:
    """Audit some models, as `dxonnx run` does.

    A model is a path, an `onnx.ModelProto`, its bytes, a `torch.nn.Module`, a Keras model, a
    function, or a dict of its `[[models]]` keys with any of these as its `"path"`. Seeds and
    labels are paths, arrays, tensors or lists. What has no file is saved into `out`.

    `settings` holds any keys of the config file, by table, and wins over the file:
    `{"seeds": {"limit": 100}, "search": {"effort": 2}}`.
    """
    folder = as_path(out, "out")
    if not isinstance(workers, Integral | None):
        raise ConfigError(f"workers must be a whole number, not {workers!r:.60}")
    if not isinstance(ray_address, str | None):
        raise ConfigError(f"ray_address must be text, not {ray_address!r:.60}")
    with configured(
        models,
        config,
        settings,
        out=folder,
        resume=resume,
        trust=trust,
        seeds={"path": seeds, "labels": labels},
        search={"constraints": constraints},
    ) as gathered:
        count = None if workers is None else int(workers)
        jobs.audit(
            gathered, folder, Listener(), resume=resume, workers=count, ray_address=ray_address
        )
    result = Run(folder)
    result._models = models
    return result


def compare(
    reference: Models = (),
    *candidates: Models,
    out: StrPath,
    seeds: Data = None,
    labels: Data = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    accept: str | Sequence[str] = (),
    max_drift: float | None = None,
    max_flips: float | None = None,
    max_accuracy_drop: float | None = None,
    max_top_hit_changes: float | None = None,
    junit: StrPath | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """What `dxonnx compare --json` prints. Its `"ok"` says whether every candidate passes.

    A candidate passes if its verdict is `same`, `close` or among `accept`. Limits, if any are
    given, decide in the verdict's place.

    The first model is the reference. Models and seeds are given as for `run`, and the models may
    come one by one or in lists.
    """
    folder, xml = as_path(out, "out"), None if junit is None else as_path(junit, "junit")
    with junit_guard(xml, folder):
        limits = Limits(
            max_drift, max_flips, max_accuracy_drop, verdicts_in(accept), max_top_hit_changes
        )
        models = listed(reference, *candidates)
        with configured(
            models,
            config,
            settings,
            out=folder,
            seeds={"path": seeds, "labels": labels},
            trust=trust,
        ) as gathered:
            return jobs.summary(jobs.compare(gathered, folder, limits, xml, Listener()))


def backdoor(
    trusted: Model | Mapping[str, Any] | None = None,
    suspect: Model | Mapping[str, Any] | None = None,
    *,
    out: StrPath,
    seeds: Data = None,
    size: str | tuple[int, int] | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """What `dxonnx backdoor --json` prints. Models and seeds are given as for `run`.

    `size` is the one size of patch to try, as `(rows, columns)` or `"4x4"`.
    """
    folder = as_path(out, "out")
    models = listed(trusted, suspect)
    if size is not None:
        size = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    with configured(
        models, config, settings, out=folder, seeds={"path": seeds}, trust=trust
    ) as gathered:
        return jobs.summary(jobs.backdoor(gathered, folder, size, Listener()))


def prove(
    models: Models = (),
    *,
    out: StrPath,
    seeds: Data = None,
    constraints: str | Sequence[str] | None = None,
    min_margin: float | None = None,
    seed_time: float = SEED_TIME,
    vnnlib: bool = False,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """What `dxonnx prove --json` prints. Its `"ok"` says whether every seed was proved.

    Models, seeds and settings are given as for `run`.
    """
    folder = as_path(out, "out")
    specs = [constraints] if isinstance(constraints, str) else constraints
    search = {"constraints": specs, "min_margin": min_margin}
    seconds = float(seed_time) if isinstance(seed_time, Real) else seed_time
    with configured(
        models, config, settings, out=folder, trust=trust, seeds={"path": seeds}, search=search
    ) as gathered:
        return jobs.summary(jobs.prove(gathered, folder, seconds, bool(vnnlib), Listener()))


def certify(
    model: Model | Mapping[str, Any] | None = None,
    *,
    out: StrPath,
    sigma: float,
    seeds: Data = None,
    labels: Data = None,
    samples: int = SAMPLES,
    laplace: bool = False,
    export: StrPath | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """What `dxonnx certify --json` prints. The model, seeds and settings are given as for `run`.

    The certificates are for the model under noise, which `export` names a new file for.
    """
    from dxonnx.tools.certify.pipeline import Request

    folder, file = as_path(out, "out"), None if export is None else as_path(export, "export")
    request, given = Request(sigma, samples, bool(laplace), file), {"path": seeds, "labels": labels}
    with configured(listed(model), config, settings, out=folder, trust=trust, seeds=given) as whole:
        return jobs.summary(jobs.certify(whole, folder, request, Listener()))
