"""The commands as functions. Their results are the plain data that `--json` prints."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from numbers import Integral
from os import PathLike
from typing import Any, Protocol

from dxonnx.api import jobs
from dxonnx.api.arguments import configured, listed, replacements
from dxonnx.api.given import Given, as_path
from dxonnx.audit.compare.limits import Limits, verdicts_in
from dxonnx.audit.verify import verify_run
from dxonnx.core.config import Device, validate_config
from dxonnx.core.config.trust import trusting
from dxonnx.core.errors import ConfigError
from dxonnx.core.progress import Listener
from dxonnx.core.records.findings import Finding
from dxonnx.report import junit_guard
from dxonnx.store.reader import ANSWERS, RunFolder, presenters_of
from dxonnx.tools.coverage import measure_coverage as measure

StrPath = str | PathLike[str]


class Serialisable(Protocol):
    """Such as an `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


Model = StrPath | Serialisable | bytes | Callable[..., Any]
Models = Model | Mapping[str, Any] | Sequence[Model | Mapping[str, Any]]
Data = Any  # a path, an array, a tensor or a list


class Run:
    """A run folder, open for reading."""

    def __init__(self, path: StrPath) -> None:
        self.path = as_path(path, "the run folder")
        self._folder = RunFolder(self.path)
        self._models: Any = ()  # keeps those that are in memory alive, for `verify`

    def summary(self) -> dict[str, Any]:
        """What `dxonnx run --json` prints."""
        return jobs.summary(self._folder)

    def findings(self) -> Iterator[dict[str, Any]]:
        """The lines of `findings.jsonl`, the smallest changes first, with long rows made whole."""
        presenters = presenters_of(self._folder.manifest)
        for finding in self._folder.records(Finding):
            fields = finding.model_dump(mode="json")
            if finding.answers_file is not None and presenters[finding.head].abridges:
                arrays = self._folder.answers(finding.answers_file)
                fields |= presenters[finding.head].in_full(arrays)
            yield fields

    def load(self, file: str) -> Any:
        """The input that a finding's `file` or `seed_file` names, in the user's units.

        For its `answers_file`, a dict of arrays that have a row for each model.
        """
        path = as_path(file, "file")
        is_answers = path.parts[:1] == (ANSWERS,)
        return self._folder.answers(str(path)) if is_answers else self._folder.input(str(path))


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
    from dxonnx.tools.blame import blame as find_culprits  # which loads ONNX

    if not isinstance(keep, Integral | None):
        raise ConfigError(f"keep must be a whole number, not {keep!r:.60}")
    file = None if mend is None else as_path(mend, "mend")
    models = listed(reference, candidate)
    with configured(models, config, settings, seeds={"path": seeds}, trust=trust) as gathered:
        return asdict(find_culprits(gathered, Listener(), mend=file, keep=keep and int(keep)))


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
    with configured(models, config, settings, seeds={"path": seeds}, trust=trust) as gathered:
        return asdict(measure(gathered, Listener(), subset=subset))


def verify(
    run: StrPath | Run,
    models: Model | Sequence[Model] | Mapping[str, Model] = (),
    *,
    device: Device = "auto",
    trust: bool = False,
) -> dict[str, Any]:
    """What `dxonnx verify --json` prints.

    Its `"ok"` says whether something was run again, and all of it reproduces.
    `models` says where the models are now, or replaces some of them: `{"name": model}`.
    """
    validate_config({"search": {"device": device}}, None)
    folder = run.path if isinstance(run, Run) else as_path(run, "run")
    with trusting(trust), Given() as given:
        return verify_run(folder, replacements(given, models), device, Listener()).to_json()
