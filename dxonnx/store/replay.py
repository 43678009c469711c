"""Cross-validation: run every saved finding again, from its file, in fresh sessions."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice

import numpy as np

from dxonnx.backends.device import resolve_device
from dxonnx.backends.environment import environment
from dxonnx.core.config import Config, Device
from dxonnx.core.errors import ModelError, SeedError
from dxonnx.core.records.findings import Check, Finding
from dxonnx.inputs.registry import make_constraint, make_domain
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.model import Model, providers_of
from dxonnx.portable.arrays import Array
from dxonnx.setup.loading import load_models
from dxonnx.setup.reassembly import Recorded, reassemble
from dxonnx.store.check import check_findings
from dxonnx.store.encoders import audited_encoder
from dxonnx.store.locate import Located
from dxonnx.store.manifest import Manifest, Validation, ValidationCounts, now
from dxonnx.store.reader import RunFolder

_SAMPLES = 4
# Findings are judged some at a time, which saves calls. Each input still runs alone.
_MOST_AT_ONCE, _BYTES_AT_ONCE = 64, 2**22


def recorded_heads(manifest: Manifest, originals: Sequence[bool] = ()) -> list[Recorded]:
    """How a run compared each head. `originals` says which models are still the same files."""
    kept = originals or [True] * len(manifest.models)
    return [
        Recorded(
            head.name,
            head.rule,
            head.min_margin,
            head.class_names,
            head.outputs,
            [decoder if same else None for decoder, same in zip(head.decoders, kept, strict=True)],
        )
        for head in manifest.heads
    ]


def reload_ensembles(
    folder: RunFolder, models: Sequence[Located], device: Device
) -> list[Ensemble]:
    """The run's models, with their outputs read as the run read them."""
    config, manifest = folder.config, folder.manifest
    entries = tuple(
        entry.model_copy(update={"path": model.file.path, "name": model.entry.name})
        for entry, model in zip(config.models, models, strict=True)
    )
    search = config.search.model_copy(update={"device": device})
    config = config.model_copy(update={"models": entries, "search": search})
    samples = np.stack(_samples(folder) or [folder.space.blank()])
    files = [model.file for model in models]
    encoders = [audited_encoder(*each, folder.space) for each in zip(models, entries, strict=True)]
    loaded = load_models(config, files, folder.space, samples, encoders)
    return reassemble(loaded, recorded_heads(manifest, [model.original for model in models]))


def check_on_cpu(config: Config, models: Sequence[Model], samples: Array) -> None:
    """Findings are cross-validated on the CPU too, which lacks some of CUDA's float16 kernels.
    That must come out before a search on the GPU, and not after it."""
    search = config.search.model_copy(update={"device": "cpu"})
    for model in (each for each in models if each.network.on_gpu):
        alone = config.model_copy(update={"models": (model.config,), "search": search})
        try:
            load_models(alone, [model.file], model.space, samples, encoders=[model.encoder])
        except ModelError as error:
            raise ModelError(
                f"{error} This is on the CPU, where every finding of a search on CUDA is run "
                "again. dxonnx compare needs only CUDA."
            ) from None


def cross_validate(
    folder: RunFolder,
    models: Sequence[Located],
    device: Device,
    on_progress: Callable[[int], None] | None = None,
) -> Validation:
    """On the CPU, and on CUDA as well where `device` comes to that."""
    devices: list[Device] = ["cpu"] if resolve_device(device).name == "cpu" else ["cpu", "cuda"]
    if not _samples(folder) and any(folder.records(Finding)):
        devices = []  # there is nothing to run, and no file bears out the recorded shape
    ensembles = {
        providers_of(heads[0].models): {ensemble.name: ensemble for ensemble in heads}
        for heads in (reload_ensembles(folder, models, each) for each in devices)
    }
    domain = cache(lambda: make_domain(folder.space, folder.config.features))
    constraint = cache(lambda spec: make_constraint(spec, domain()))
    originals = all(model.original for model in models)
    checks: list[Check] = []
    answers = [each.heads[0].dtype.itemsize for own in ensembles.values() for each in own.values()]
    size = _BYTES_AT_ONCE // max([folder.space.size * folder.space.dtype.itemsize, *answers])
    waiting = folder.records(Finding)
    while findings := list(islice(waiting, min(max(size, 1), _MOST_AT_ONCE))):
        by_head = {}
        for head in {finding.head for finding in findings}:
            own = {provider: heads[head] for provider, heads in ensembles.items()}
            some = [finding for finding in findings if finding.head == head]
            by_head[head] = iter(check_findings(folder, own, constraint, some, originals))
        checks += [next(by_head[finding.head]) for finding in findings]
        if on_progress:
            on_progress(len(checks))
    statuses = [check.status for check in checks]
    counts = ValidationCounts(
        providers=list(ensembles),
        held=statuses.count("held"),
        one_provider_only=statuses.count("one provider only"),
        failed=statuses.count("failed"),
        score_difference=max((check.score_difference or 0 for check in checks), default=0),
    )
    used = environment(model.file for model in models)
    return Validation(time=now(), environment=used, counts=counts, checks=checks)


def _samples(folder: RunFolder) -> list[Array]:
    samples = []
    for finding in folder.records(Finding):
        try:
            samples.append(folder.input(finding.file))
        except SeedError:
            continue  # its own check reports it
        if len(samples) == _SAMPLES:
            break
    return samples
