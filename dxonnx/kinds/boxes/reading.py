"""Work out the decoder of a detector, or that a model is none."""

from dataclasses import replace

import numpy as np

from dxonnx.backends.base import Backend
from dxonnx.core.config import BoxList, ModelConfig
from dxonnx.core.errors import ConfigError
from dxonnx.inputs.base.size_inputs import stated_extent
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.kinds.boxes import dense, lists
from dxonnx.kinds.boxes.evidence import LONGER_TASKS, Evidence, prototypes_among, sheet_of
from dxonnx.kinds.boxes.families import FAMILIES
from dxonnx.kinds.boxes.parts import with_parts
from dxonnx.model.metadata import stated_names
from dxonnx.model.model import Model
from dxonnx.model.outputs import NoOracleError
from dxonnx.portable.arrays import Json
from dxonnx.portable.decoders.boxes import Boxes
from dxonnx.portable.placement import placement_of

# The first that finds anything has its way. Each takes the family that the entry names, if any.
_READERS = (
    dense.yunet,
    lists.three_outputs,
    dense.scores_and_boxes,
    lists.six_columns,
    dense.one_table,
)
_PIXEL_KEYS = ("preset", "divide", "mean", "std", "channel_order")
DESCRIBE = (
    'detector = { outputs = ["boxes", "scores", "labels"], columns = ["x1", "y1", "x2", "y2", '
    '"score", "class"], units = "pixels" }'
)


def read_detector(model: Model) -> Boxes | None:
    """None for a model that is no detector. Raises NoOracleError if its family is ambiguous."""
    given, path = model.config.detector, model.file.path
    if not isinstance(model.space, ImageSpace) or not model.encoder.steps.get("resize_crop"):
        if given is not None:
            raise ConfigError(
                f"{path}: `detector` is for images; the seeds are a {model.space.kind}"
            )
        return None
    seen = _evidence(model)
    if isinstance(given, BoxList):
        return _completed(lists.described(seen, given, path), seen, model)
    for reader in _READERS:
        found = [each for each in reader(seen, given) if given in (None, each.family)]
        if len(found) == 1:
            return _completed(found[0], seen, model)
        if found:
            keys = [f'detector = "{each.family}"' for each in found if each.family != "list"]
            raise NoOracleError(
                f"{path}: is a detector, but its outputs do not show how to read its boxes. In its "
                f"[[models]] entry, set {' or '.join([*keys, 'a table such as ' + DESCRIBE])}."
            )
    if given is not None:
        raise ConfigError(
            f'{path}: its outputs are not those of detector = "{given}" ({FAMILIES[given].title}): '
            f"it gives {' and '.join(map(str, list(model.outputs.values())[:4]))} per input."
        )
    return None


def looks_like_detector(file: Backend, config: ModelConfig) -> bool:
    """A first guess from what the file declares, for the seeds are read before any model runs."""
    if config.detector is not None or config.output is not None:
        return config.detector is not None
    if file.metadata.get("task") in ("detect", *LONGER_TASKS):
        return True
    shapes = {str(each.name).lower(): each.sides for each in file.outputs}
    for name, shape in shapes.items():
        is_named = "boxes" in name or ("box" in name and len(shape) > 2)
        if is_named and shape[-1:] == (4,) and shape[-2:] != (1, 4):
            return True
    tables = [s for s in shapes.values() if len(s) == 3 and _is_table(s[1] or 0, s[2] or 0)]
    maps = [shape for shape in shapes.values() if len(shape) == 4]  # the prototypes of masks
    return bool(tables) and len(maps) <= 1 and len(tables) + len(maps) == len(shapes)


def _is_table(rows: int, columns: int) -> bool:
    """A list of six columns, or far more candidates than there are numbers for each."""
    return (columns == 6 and rows != 1) or 16 < 4 * min(rows, columns) < max(rows, columns)


def usual_feeding(model: Model) -> tuple[Json, str]:
    """The keys that a detector's family is fed with, if its entry gives none, and a sentence."""
    config, space, steps = model.config, model.space, model.encoder.steps
    if not isinstance(space, ImageSpace) or not space.is_8bit or config.output is not None:
        return {}, ""
    if any(getattr(config, key) is not None for key in _PIXEL_KEYS) or steps["to_grey"]:
        return {}, ""
    try:
        found = model.derived(read_detector)
    except NoOracleError:
        return {}, ""
    if found is None or np.dtype(steps["dtype"]).kind != "f":
        return {}, ""
    family = FAMILIES[found.family]
    keeps_geometry = config.letterbox or config.crop
    keys = {k: v for k, v in family.keys.items() if not (k == "letterbox" and keeps_geometry)}
    return keys, (
        f"Its outputs are those of {family.title}, so it is fed as that family is: "
        f"{family.feeding}. `dxonnx init` checks this, and `divide` in its entry overrides it."
    )


def _evidence(model: Model) -> Evidence:
    network, steps = model.network, model.encoder.steps
    outputs = [output for output in model.outputs.values() if output.varies]
    sheets = (sheet_of(output, network.inputs_per_run) for output in outputs)
    placement = placement_of(steps, model.space.shape)
    return Evidence(
        {sheet.name: sheet for sheet in sheets if sheet is not None},
        placement,
        model.file.metadata,
        stated_names(model.file, model.config, fewest=1),
        takes_bytes=steps["dtype"] == "uint8",
        takes_size=bool(steps.get("sizes") or stated_extent(model.config.fixed_inputs)),
        selects=any(output.facts.selects for output in outputs),
        prototypes=prototypes_among(outputs, placement),
    )


def _completed(found: Boxes, seen: Evidence, model: Model) -> Boxes:
    found = found.placed(seen.placement)
    if not found.is_dense:
        facts = [model.outputs[name].facts for name in found.tensors]
        classes = found.classes or max(each.class_count for each in facts) or len(seen.names)
        found = replace(found, classes=classes, cutoff=max(each.score_cutoff for each in facts))
    if found.units == "pixels" and (extent := stated_extent(model.config.fixed_inputs)):
        found = replace(found, extent=extent)
    found = with_parts(found, seen, model.outputs)
    if found.background != "none" and len(seen.names) == found.classes + 1:
        return replace(
            found, names=seen.names[1:] if found.background == "first" else seen.names[:-1]
        )
    return replace(found, names=seen.names) if len(seen.names) == found.classes > 0 else found
