"""The functions that start from a run folder."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dxonnx.api.arguments import Model, StrPath, replacements
from dxonnx.api.given import Given, as_path
from dxonnx.audit.verify import verify_run
from dxonnx.core.config import Device, validate_config
from dxonnx.core.config.trust import trusting
from dxonnx.core.progress import Listener
from dxonnx.core.records.findings import Finding
from dxonnx.store.reader import ANSWERS, RunFolder, presenters_of


class Run:
    """A run folder, open for reading."""

    def __init__(self, path: StrPath) -> None:
        self.path = as_path(path, "the run folder")
        self._folder = RunFolder(self.path)
        self._models: Any = ()  # keeps those that are in memory alive, for `verify`

    def summary(self) -> dict[str, Any]:
        """What `dxonnx run --json` prints."""
        from dxonnx.api.jobs import summary  # which loads the jobs, and `verify` needs none

        return summary(self._folder)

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


def folder_of(run: StrPath | Run) -> Path:
    return run.path if isinstance(run, Run) else as_path(run, "run")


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
    folder = folder_of(run)
    with trusting(trust), Given() as given:
        return verify_run(folder, replacements(given, models), device, Listener()).to_json()


def share(run: StrPath | Run, name: str, *, out: StrPath) -> dict[str, Any]:
    """Write a zip for the maker of the model `name`. Returns what `dxonnx share --json` prints."""
    from dxonnx.tools.share.pipeline import share_run

    return share_run(folder_of(run), name, as_path(out, "out"), Listener())
