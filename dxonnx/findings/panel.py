"""The models of one audit, taken together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dxonnx.config import Config
from dxonnx.errors import ModelError
from dxonnx.graph import ModelFile
from dxonnx.inputs import Array, InputSpace
from dxonnx.model import Model, match_classes, model_names
from dxonnx.oracles import Oracle, make_oracle


@dataclass(frozen=True)
class Panel:
    """The models under audit, and the rule by which they disagree."""

    models: Sequence[Model]
    oracle: Oracle
    min_margin: float

    @classmethod
    def load(
        cls,
        config: Config,
        files: Sequence[ModelFile],
        space: InputSpace,
        samples: Array,
        heads: Sequence[dict[str, Any] | None] = (),
        class_names: Sequence[str] = (),
    ) -> "Panel":
        """Fresh sessions for all models. `samples` are a few real inputs, to check them on.

        To load a run's models again, give its `class_names`, and in `heads` what it recorded for
        each file that is still the same.
        """
        oracle, device = make_oracle(config.oracle), config.search.device
        load = partial(
            Model,
            device=device,
            classifier=oracle.classifier,
            by_label=config.oracle.kind != "argmin",  # which says how to read the scores
        )
        names, heads = model_names(config.models), heads or [None] * len(files)
        models = [
            load(file, entry, name, space, samples, recorded=head)
            for file, entry, name, head in zip(files, config.models, names, heads, strict=True)
        ]
        match_classes(models, class_names)
        return cls(models, oracle, oracle.margin(config.search.min_margin))

    @property
    def provider(self) -> str:
        """The provider that really runs, or several where the models' entries ask for that."""
        return " + ".join(dict.fromkeys(model.provider for model in self.models))

    def check_comparable(self) -> None:
        first = self.models[0]
        for model in self.models:
            if model.width != first.width:
                what = "classes" if self.oracle.classifier else "outputs"
                raise ModelError(
                    f"{model.file.path} has {model.width} {what}, but {first.file.path} has "
                    f"{first.width}; class_map in a config file can match them"
                )

    def verdict(self, batch: Array) -> Array:
        """Scores from the untouched files, one input at a time."""
        return np.stack([model.verdict(batch) for model in self.models])

    def scores(self, batch: Array) -> Array:
        """The same scores up to rounding, but faster."""
        return np.stack([model.scores(batch) for model in self.models])

    def disagree(self, scores: Array) -> Array:
        return self.oracle.disagree(scores, self.min_margin)

    def accounts(self, scores: Array, labels: Sequence[int | float | None]) -> list[dict[str, Any]]:
        """For each input, the fields of a `Disagreement`."""
        oracle = self.oracle
        predictions, margins = oracle.predictions(scores), oracle.clearance(scores)
        confidences = oracle.confidence(scores)
        return [
            {
                "predictions": own.tolist(),
                "confidences": None
                if confidences is None
                else confidences[:, row].round(6).tolist(),
                "margin": float(margins[row]),
                "dissenter": oracle.dissenter(own),
                "label": label,
                "correct": None if label is None else oracle.correct(own, np.array(label)).tolist(),
            }
            for row, (own, label) in enumerate(zip(predictions.swapaxes(0, 1), labels, strict=True))
        ]
