"""Any output of a fixed size can be read as values, if the user asks or its graph says so."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.kinds.base.recogniser import Suggestion
from dxonnx.kinds.rows.recogniser import ColumnRecogniser, plain_decoder
from dxonnx.model.model import Model
from dxonnx.model.outputs import Output
from dxonnx.portable.decoders.columns import ColumnDecoder
from dxonnx.portable.decoders.values import Values

_TOLERANCE = 0.1  # of the values' deviation on the probes, until the user gives one
_NOTE = (
    "{name!r} comes from a {operator}, so it is compared as values, with a tolerance of "
    "{tolerance:g}. A tolerance under [oracle] changes that."
)


class ValueRecogniser(ColumnRecogniser):
    decoder_type = Values

    def suggest(self, model: Model) -> dict[str, Suggestion]:
        suggestions = {}
        for output in model.main_outputs if model.config.output_kind is None else ():
            is_stated = model.states_task("regression", output)
            operator = output.facts.regressor or ("model for regression" if is_stated else None)
            if operator and not output.is_label:
                tolerance = _tolerance(output)
                note = _NOTE.format(name=output.name, operator=operator, tolerance=tolerance)
                reason = f"its output comes from a {operator}"
                suggestions[output.name] = Suggestion("distance", reason, note, tolerance=tolerance)
        return suggestions

    def heads(self, model: Model) -> list[str]:
        """A model's only output may have several axes. A map must be named under `output`, since
        its numbers are in another order for each layout."""
        outputs = list(model.outputs.values())
        if len(outputs) == 1 and len(outputs[0].shape) > 1 and not outputs[0].may_be_map:
            return [outputs[0].name]
        return super().heads(model)

    def decoder(self, model: Model, head: str, oracle_kind: str) -> Values:
        decoder, path = plain_decoder(Values, "values", model, head), model.file.path
        if np.asarray(decoder.read(model.outputs[head].results[0])).dtype.kind not in "fiub":
            raise ModelError(f"{path}: its output {head!r} is text, which has no distance.")
        return replace(decoder, class_map=value_map(decoder, model.config, path))


def _tolerance(output: Output) -> float:
    rows = np.where(np.isfinite(output.rows), output.rows, 0).astype(np.float64)
    size = rows.std(axis=0).mean() or _TOLERANCE * np.abs(rows).mean() or 1
    return float(f"{_TOLERANCE * size:.1g}")


def value_map(decoder: ColumnDecoder, config: ModelConfig, path: Path) -> tuple[int, ...] | None:
    if (given := config.class_map) is None:
        return None
    kept = sorted(place for place in given if place != -1)
    if len(given) != decoder.columns or not kept or kept != list(range(len(kept))):
        raise ConfigError(
            f"{path}: class_map must have an entry for each of the model's {decoder.columns} "
            "values: its place among the shared values (0, 1, 2, ..., each used once), or -1 to "
            "drop it."
        )
    return given
