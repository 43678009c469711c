"""The pipeline: compare, screen, search, shrink, confirm, store, cross-validate."""

import gc
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from dxonnx.audit.driver import Driver
from dxonnx.audit.layers import compare_layers
from dxonnx.audit.plan import make_plan
from dxonnx.audit.provenance import CONFIG, SeedWatch, config_text, new_manifest
from dxonnx.audit.resume import reopen_finished
from dxonnx.audit.settle import settled
from dxonnx.audit.workers.request import check_request
from dxonnx.audit.workers.runner import open_runner
from dxonnx.backends.base import Backend
from dxonnx.backends.device import resolve_device
from dxonnx.core.config import Config, Device
from dxonnx.core.config.load import check_recordable
from dxonnx.core.destinations import check_writable
from dxonnx.core.errors import RunFolderError
from dxonnx.core.progress import Listener, Progress
from dxonnx.store.locate import Located
from dxonnx.store.manifest import FORMAT, Gate
from dxonnx.store.reader import MANIFEST, VALIDATION, RunFolder
from dxonnx.store.replay import check_on_cpu, cross_validate
from dxonnx.store.writer import Store, check_unused, write_whole

_WORTH_COLLECTING = 2**22  # bytes of models; a collection takes as long as a small model's run


def run_audit(
    config: Config,
    out: Path,
    listener: Listener,
    *,
    resume: bool = False,
    workers: int | None = None,
    ray_address: str | None = None,
    gate: Gate | None = None,
) -> RunFolder:
    check_request(workers, ray_address)
    check_recordable(config)
    # A folder that cannot be read is refused here, before the models take their time.
    resumed = RunFolder(out) if resume and (out / MANIFEST).exists() else None
    if resumed and (command := resumed.manifest.command) != "run":
        raise RunFolderError(f"{out}: is from dxonnx {command}, so it has no search to resume")
    if resumed and resumed.manifest.first_format < FORMAT:
        return reopen_finished(resumed, config, gate)
    if resumed is None:
        check_unused(out)
    else:
        check_writable(out, is_folder=True)
    with ExitStack() as writing:
        store, files = _search(config, out, listener, writing, resumed, workers, ray_address, gate)
        if sum(file.cost for file in files) >= _WORTH_COLLECTING:
            gc.collect()  # the search's sessions and torch views make room for the fresh sessions
        validate_findings(store, files, config.search.device, listener)
    return RunFolder(out)


def _search(
    config: Config,
    out: Path,
    listener: Listener,
    writing: ExitStack,
    resumed: RunFolder | None,
    workers: int | None,
    ray_address: str | None,
    gate: Gate | None,
) -> tuple[Store, Sequence[Backend]]:
    """Everything that needs the loaded models. The store stays open until `writing` closes."""
    listener.progress(Progress("Loading models"))
    plan = make_plan(config, resumed, listener)
    check_on_cpu(plan.config, plan.searcher.models, plan.subjects.samples)
    config, subjects, shards, searcher = plan.config, plan.subjects, plan.shards, plan.searcher
    spent = plan.comparison.seconds if plan.comparison and not resumed else 0
    for note in [*_device_notes(config.search.device, searcher.gradient_devices), *plan.notes]:
        listener.note(note)
    watch = SeedWatch(subjects, plan.fingerprints.seeds)
    with open_runner(searcher, plan.recipe, shards, workers, ray_address, listener) as runner:
        store = writing.enter_context(Store(out))
        manifest = new_manifest(
            config,
            searcher.ensembles,
            plan.fingerprints,
            [*plan.notes, *runner.notes],
            out,
            uses_gradients=searcher.needs_gradients,
        ).model_copy(
            update={"comparison": plan.comparison, "shard_size": shards.size, "gate": gate}
        )
        driver = Driver(searcher, shards, manifest, watch, store, listener)
        if resumed:
            driver.resume()
        else:
            driver.begin()
        write_whole(out / CONFIG, [config_text(config, out)])
        try:
            driver.save(driver.search(runner, spent))
        except BaseException as error:
            if not _is_interrupt(error):
                raise
            driver.save("interrupted")
            raise KeyboardInterrupt from None
    store.sort_findings({each.name: each.oracle.unit for each in searcher.ensembles})
    obstacles: list[str] = []
    folder = RunFolder(out)
    partings = compare_layers(folder, searcher.models, obstacles.append)
    for obstacle in obstacles:
        listener.note(obstacle)
    warnings = list(dict.fromkeys(driver.manifest.warnings + obstacles))
    late = {"partings": partings, "warnings": warnings, "comparison": settled(folder).comparison}
    store.save_manifest(driver.manifest.model_copy(update=late))
    return store, subjects.files


def _device_notes(device: Device, gradient_devices: set[str]) -> list[str]:
    """Why a library does not use the GPU. Under "auto", each finds out for itself."""
    if reason := resolve_device(device).reason:
        but = ", except for gradients" if "cuda" in gradient_devices else ""
        return [f"Using the CPU{but}: {reason}."]
    if gradient_devices == {"cpu"}:
        from dxonnx.backends.gradients.device import torch_device

        if reason := torch_device(device).reason:
            return [f"Using the CPU for gradients: {reason}."]
    return []


def _is_interrupt(error: BaseException | None) -> bool:
    """Ctrl-C within a library can surface as another error, as when zipfile fails to close."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt) or _is_interrupt(error.__cause__ or error.__context__)
    )


def validate_findings(
    store: Store, files: Sequence[Backend], device: Device, listener: Listener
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
