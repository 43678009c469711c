"""The pipeline: screen, search, shrink, confirm, store, cross-validate."""

import gc
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from dxonnx.audit.cluster.request import check_request
from dxonnx.audit.driver import Driver
from dxonnx.audit.parting import compare_layers
from dxonnx.audit.plan import Plan
from dxonnx.audit.progress import Listener, Progress
from dxonnx.audit.runner import open_runner
from dxonnx.config import Config, Device
from dxonnx.config.load import check_recordable
from dxonnx.findings import (
    MANIFEST,
    VALIDATION,
    Located,
    RunFolder,
    Store,
    check_unused,
    cross_validate,
    write_whole,
)
from dxonnx.graph import ModelFile
from dxonnx.oracles import MARGIN, make_oracle


def run_audit(
    config: Config,
    out: Path,
    listener: Listener,
    *,
    resume: bool = False,
    workers: int | None = None,
    ray_address: str | None = None,
) -> RunFolder:
    check_request(workers, ray_address)
    check_recordable(config)
    if resume and (out / MANIFEST).exists():
        # This also refuses a folder that cannot be read, before the models take their time.
        config = _with_margin(config, RunFolder(out).config.search.min_margin)
    else:
        check_unused(out)
        config = _with_margin(config, None)
    with ExitStack() as writing:
        store, files = _search(config, out, listener, writing, resume, workers, ray_address)
        gc.collect()  # the search's sessions and torch views make room for the fresh sessions
        _cross_validate(store, files, config.search.device, listener)
    return RunFolder(out)


def _with_margin(config: Config, recorded: float | None) -> Config:
    """The settings with the margin as a number, which is what a run folder records.

    Format 1 recorded a default that ignores the tolerance, and a run that began with it keeps it.
    """
    margin = config.search.min_margin
    if margin is None and recorded == MARGIN:
        margin = recorded
    update = {"min_margin": make_oracle(config.oracle).margin(margin)}
    return config.model_copy(update={"search": config.search.model_copy(update=update)})


def _search(
    config: Config,
    out: Path,
    listener: Listener,
    writing: ExitStack,
    resume: bool,
    workers: int | None,
    ray_address: str | None,
) -> tuple[Store, Sequence[ModelFile]]:
    """Everything that needs the loaded models. The store stays open until `writing` closes."""
    listener.progress(Progress("Loading models"))
    plan = Plan(config)
    if plan.device.reason:
        listener.note(f"Using the CPU: {plan.device.reason}.")
    for note in plan.notes:
        listener.note(note)
    with open_runner(plan, workers, ray_address, listener) as runner:
        store = writing.enter_context(Store(out, plan.searcher.space))
        driver = Driver(plan, store, listener)
        driver.begin(resume)
        try:
            driver.save(driver.search(runner))
        except BaseException as error:
            if not _is_interrupt(error):
                raise
            driver.save("interrupted")
            raise KeyboardInterrupt from None
    store.sort_findings(plan.panel.oracle.unit)
    obstacles: list[str] = []
    partings = compare_layers(RunFolder(out), plan.panel, obstacles.append)
    for obstacle in obstacles:
        listener.note(obstacle)
    update = {"partings": partings, "warnings": driver.manifest.warnings + obstacles}
    store.save_manifest(driver.manifest.model_copy(update=update))
    return store, plan.subjects.files


def _is_interrupt(error: BaseException | None) -> bool:
    """Ctrl-C within a library can surface as another error, as when zipfile fails to close."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__cause__ or error.__context__)
    )


def _cross_validate(
    store: Store, files: Sequence[ModelFile], device: Device, listener: Listener
) -> None:
    folder = RunFolder(store.path)
    manifest, total = folder.manifest, folder.manifest.counts.findings
    models = [Located(*pair, named=False) for pair in zip(manifest.models, files, strict=True)]

    def show(done: int) -> None:
        listener.progress(Progress("Cross-validating", done, total))

    show(0)
    validation = cross_validate(folder, models, device, show)
    write_whole(folder.path / VALIDATION, [validation.model_dump_json().encode()])
    store.save_manifest(manifest.model_copy(update={"validation": validation.counts}))
