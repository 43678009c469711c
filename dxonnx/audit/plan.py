"""Everything that can be loaded and checked before a run writes its first byte."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dxonnx.audit.health import health_warnings
from dxonnx.audit.ledger import Ledger
from dxonnx.audit.provenance import counts_of, coverage_of, model_entry, settings_of
from dxonnx.audit.shard import Searcher, Shard, make_constraints
from dxonnx.audit.subjects import Subjects
from dxonnx.backends import environment, resolve_device
from dxonnx.config import Config
from dxonnx.errors import ConfigError, SeedError
from dxonnx.findings import Manifest, now
from dxonnx.inputs import Array, plain_label, read_class_names, true_labels
from dxonnx.model import carried_names

_HEALTH_SEEDS = 128


class Plan:
    def __init__(self, config: Config) -> None:
        if len(config.models) == 1 and config.search.target_coverage is None:
            raise ConfigError(
                f"{config.models[0].path}: one model has nothing to disagree with; give at least "
                "two models, or --target-coverage to search for coverage alone"
            )
        self.config = config
        self.device = resolve_device(config.search.device)
        self.subjects = subjects = Subjects.open(config)
        make_constraints(config, subjects.seeds.space)  # a wrong spec need not wait for the models
        self.panel = panel = subjects.load_panel()
        panel.check_comparable()
        self.class_names = self._class_names()
        self.labels = self._labels()
        self.searcher = Searcher(config, panel, subjects.criteria(panel))
        self.searcher.warm_up(subjects.samples)
        self.notes = subjects.notes(panel) + self._oracle_notes() + self._gradient_notes()
        self.notes += self._health_notes()

    def ledger(self) -> Ledger:
        specs = [constraint.spec for constraint in self.searcher.constraints]
        return Ledger(self.searcher.criteria, specs, self.subjects.window.start)

    def shard(self, number: int, seeds: range, covered: Sequence[Array]) -> Shard:
        batch = self.subjects.seeds.read(seeds.start, seeds.stop)
        indices = batch.indices.tolist()
        names = [self.subjects.seeds.name(index) for index in indices]
        return Shard(number, batch, names, [self._label(index) for index in indices], covered)

    def manifest(self, folder: Path) -> Manifest:
        """The manifest of a run that is about to start."""
        subjects, ledger, profile = self.subjects, self.ledger(), self.config.coverage.profile
        return Manifest(
            started=now(),
            stop_reason="running",
            settings=settings_of(self.config),
            seeds_sha256=subjects.seeds.fingerprint(),
            profile_sha256=subjects.open_other(profile).fingerprint() if profile else None,
            space=subjects.seeds.space.to_json(),
            class_names=list(self.class_names),
            models=[
                model_entry(each, folder, self.searcher.needs_gradients)
                for each in self.panel.models
            ],
            provider=self.panel.provider,
            device_note=self.device.reason,
            environment=environment(),
            counts=counts_of(ledger, self.searcher),
            coverage=coverage_of(ledger, self.searcher),
            search_seconds=0,
            warnings=self.notes,
        )

    def _class_names(self) -> tuple[str, ...]:
        path, classes = self.config.oracle.class_names, self.panel.models[0].width
        names = read_class_names(path) if path else ()
        if names and len(names) != classes:
            raise SeedError(f"{path}: names {len(names)} classes, but the models have {classes}")
        carried = carried_names(self.panel.models)
        if names != carried and sorted(names) == sorted(carried):
            self.subjects.seeds.notes.append(
                f"{path} lists the classes in another order than the models do, so the models' "
                "own order is used."
            )
            return carried
        return names or carried

    def _labels(self) -> Array | None:
        seeds, width = self.subjects.seeds, self.panel.models[0].width
        classifier = self.panel.oracle.classifier
        if not classifier and width > 1 and seeds.labels is not None:
            seeds.notes.append(f"The labels are not used: the models have {width} outputs each.")
        try:
            return true_labels(seeds, self.class_names, width, classifier)
        except SeedError as error:
            raise SeedError(". ".join([str(error), *self._oracle_notes()])) from None

    def _label(self, index: int) -> int | float | None:
        if self.labels is None:
            return None
        return plain_label(self.labels[index], self.panel.oracle.classifier)

    def _oracle_notes(self) -> list[str]:
        heads = [model.head for model in self.panel.models]
        chosen = "kind" in self.config.oracle.model_fields_set
        if chosen or not all(head.is_binary and head.kind == "logits" for head in heads):
            return []
        return [
            "Each model gives one number, which is read as a binary classifier's logit. If they "
            'predict values, set kind = "distance" and a tolerance under [oracle].'
        ]

    def _gradient_notes(self) -> list[str]:
        return [
            f"{model.name} has no gradient, so it is searched by its scores and by the other "
            f"models' gradients: {model.no_gradient_reason}"
            for model in (self.panel.models if self.searcher.needs_gradients else ())
            if model.gradient is None
        ]

    def _health_notes(self) -> list[str]:
        if not self.panel.oracle.classifier:
            return []
        first = self.subjects.shards[0][:_HEALTH_SEEDS]
        batch = self.subjects.seeds.read(first.start, first.stop)
        labels = (
            None
            if self.labels is None
            else np.nan_to_num(self.labels[batch.indices], nan=-1).astype(int)
        )
        if not len(batch.values):
            return []
        lowest_wins = self.config.oracle.kind == "argmin"
        return health_warnings(self.panel.models, batch.values, labels, lowest_wins=lowest_wins)
