"""Settle how each model is fed and read: by its entry, by its own files, or as the reference is."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dxonnx.backends.base import Backend
from dxonnx.core.config import Config, ModelConfig, relative_path
from dxonnx.core.space import NumericSpace, Space
from dxonnx.inputs.audio.space import AudioSpace
from dxonnx.model.metadata import stated_size
from dxonnx.model.names import model_names
from dxonnx.model.stated.entry import SCALING, Ports, completed, has_any, with_stated
from dxonnx.model.stated.sentences import NORMALIZE
from dxonnx.model.stated.sound import RATE_NAMES, stream_keys
from dxonnx.model.stated_files import GRAPHS, share_files
from dxonnx.model.text_files import takes_text, tokenizer_path
from dxonnx.portable.arrays import Json
from dxonnx.setup.interfaces import gives_the_same, moved_layout, ports_of, takes_the_same

REFERENCE, GRAPH = "the reference", "the graph"  # among an entry's `sources`
FEEDING = "feeding"  # in `sources`, where the reference's is known only once it has run

PREPROCESSING = (
    *SCALING,
    *("layout", "channel_order", "resize", "crop", "crop_offset", "interpolation", "letterbox"),
)
_OF_SOUND = (("sample_rate",), ("normalize", "features"), ("chunk", "context"))
# A model that has any key of a group takes none of that group from the reference.
_OF_INPUTS = (PREPROCESSING, ("max_length",), ("prompt",), ("lowercase",), *_OF_SOUND)
_OF_NAMED_INPUTS = (("input", "fixed_inputs"), ("columns",))
_OF_OUTPUTS = (
    ("output",),
    ("pooling", "pool_prompt"),
    ("modules",),
    ("output_kind",),
    ("task",),
    ("class_names",),
    ("class_map",),
    ("detector",),
    ("masks",),
    ("output_range", "output_channel_order"),
)


def settle(config: Config, files: Sequence[Backend], space: Space | None = None) -> Config:
    """The settings with each entry completed. Until their `space` is known, seeds that could be
    images are taken to be of 0..255 pixels."""
    from dxonnx.kinds.boxes.reading import looks_like_detector  # `verify` needs no kind but its own

    white, at = _white(space), lead_at(config)
    ports = [ports_of(file, entry) for file, entry in zip(files, config.models, strict=True)]
    reference = with_stated(config.models[at], ports[at], white)
    is_detector = looks_like_detector(files[at], reference)
    is_late = is_detector or stated_size(files[at], reference, ports[at].inputs[0])
    reference = _quantised(reference, ports[at], space, None)
    entries = []
    for place, (entry, own) in enumerate(zip(config.models, ports, strict=True)):
        if place == at or files[place].takes_seeds:
            entries.append(entry if files[place].takes_seeds else reference)
            continue
        if {port.name for port in files[place].inputs} == {port.name for port in files[at].inputs}:
            entry = _taking(entry, reference, _OF_NAMED_INPUTS)
            own = ports_of(files[place], entry)
        is_copy = takes_the_same(ports[at], own) and not files[at].takes_seeds
        if is_detector or looks_like_detector(files[place], entry):
            # Its outputs show a detector's family, and each family has its own way of being fed.
            is_shown = own.outputs.keys() == ports[at].outputs.keys() or all(own.outputs.values())
            is_copy = is_copy and is_shown and gives_the_same(ports[at], own)
        if is_copy:
            is_bare = not has_any(entry, PREPROCESSING)
            entry = _as_reference(entry, own, reference, ports[at], white)
            if is_late and is_bare and set((entry.sources or {}).values()) <= {REFERENCE}:
                sources = (entry.sources or {}) | {FEEDING: REFERENCE}
                entry = entry.model_copy(update={"sources": sources})
        else:
            entry = with_stated(entry, own, white)
        entries.append(_quantised(entry, own, space, reference_of=ports[at] if is_copy else None))
    if isinstance(space, AudioSpace):
        entries = [_for_clips(*pair, space) for pair in zip(entries, ports, strict=True)]
    return config.model_copy(update={"models": tuple(entries)})


def lead_at(config: Config) -> int:
    """The model whose settings the others take. That is the reference, unless it is of another
    format and has none: only an ONNX file comes with files that state them. A name that no model
    has is refused later, with the names that there are."""
    names, entries = model_names(config.models), config.models
    at = names.index(config.search.reference) if config.search.reference in names else 0
    keys = [key for group in _OF_INPUTS for key in group if key not in (entries[at].sources or ())]
    graphs = [place for place, each in enumerate(entries) if each.path.suffix.lower() in GRAPHS]
    if at in graphs or has_any(entries[at], keys):
        return at
    return min(
        graphs, key=lambda each: entries[each].path.stem != entries[at].path.stem, default=at
    )


def taken(entry: ModelConfig) -> list[str]:
    """The keys that an entry has from the reference."""
    sources = entry.sources or {}
    return [key for key, source in sources.items() if source == REFERENCE and key != FEEDING]


def feeding_notes(config: Config) -> list[str]:
    """Which models take settings from the reference that their own files do not share."""
    names, at = model_names(config.models), lead_at(config)
    reference = config.models[at]
    return [
        f"{name} takes {', '.join(keys)} from {names[at]}, having no such settings of its own."
        for name, entry in zip(names, config.models, strict=True)
        if (keys := taken(entry))
        and not (
            share_files(entry.path, reference.path) and {*keys} <= {*(reference.sources or ())}
        )
    ]


def late_keys(entry: ModelConfig, reference: ModelConfig) -> Json:
    """What a copy still lacks of the preprocessing of a reference that has been loaded."""
    if FEEDING not in (entry.sources or {}):
        return {}
    keys = (key for key in PREPROCESSING if key != "layout" or entry.layout is None)
    return {key: getattr(reference, key) for key in keys if has_any(reference, [key])}


def _as_reference(
    entry: ModelConfig, own: Ports, reference: ModelConfig, theirs: Ports, white: int | None
) -> ModelConfig:
    """Files that the two share are the reference's, so the user's keys for it win over them."""
    groups: tuple[tuple[str, ...], ...] = _OF_INPUTS
    layout = moved_layout(theirs, own)
    # The shape of an image shows its layout, but that of a sequence does not.
    if layout and (reference.layout or len(own.inputs[0].shape) == 3):
        reference = reference.model_copy(update={"layout": layout})
    if gives_the_same(theirs, own):
        is_named = reference.output is None or reference.output in own.outputs
        groups += _OF_OUTPUTS if is_named else _OF_OUTPUTS[1:]
    tokenizer = tokenizer_path(reference) if takes_text(reference, theirs.inputs[0]) else None
    if share_files(entry.path, reference.path):
        groups += (("tokenizer",),)
        return with_stated(_taking(entry, reference, groups), own, white)
    entry = _taking(with_stated(entry, own, white), reference, groups)
    if tokenizer and not tokenizer_path(entry):
        entry = completed(entry, {"tokenizer": tokenizer}, REFERENCE)
    return entry


def _taking(
    entry: ModelConfig, reference: ModelConfig, groups: Sequence[Sequence[str]]
) -> ModelConfig:
    lacking = [key for group in groups if not has_any(entry, group) for key in group]
    keys = {key: getattr(reference, key) for key in lacking if has_any(reference, [key])}
    if "modules" in keys:  # a Dense module's folder is named as seen from the graph
        folders = reference.path.parent, entry.path.parent
        keys["modules"] = [_moved(module, *folders) for module in keys["modules"]]
    return completed(entry, keys, REFERENCE)


def _moved(module: str, old: Path, new: Path) -> str:
    if module == NORMALIZE:
        return module
    return relative_path(old / module, new) or str((old / module).absolute())


def _quantised(
    entry: ModelConfig, ports: Ports, space: Space | None, reference_of: Ports | None
) -> ModelConfig:
    """An input of quantised integers gets its scale, unless the seeds or the entry give those."""
    dtype = ports.inputs[0].dtype
    if ports.quantisation is None or not isinstance(space, NumericSpace):
        return entry
    lowest = int(np.iinfo(dtype).min)
    gives_integers = (entry.divide, entry.mean or (0,), entry.std or (1,)) == (1, (-lowest,), (1,))
    is_for_floats = "divide" in taken(entry) and reference_of and not reference_of.quantisation
    if (gives_integers and not is_for_floats) or space.dtype == np.int8:
        return entry
    scale, zero_point = ports.quantisation
    keys: Json = {"input_quantisation": ports.quantisation}
    if space.is_8bit and reference_of is None and not has_any(entry, SCALING):
        keys |= {"divide": 1 / scale, "mean": (zero_point - lowest) * scale}
    return completed(entry, keys, GRAPH)


def _for_clips(entry: ModelConfig, ports: Ports, space: AudioSpace) -> ModelConfig:
    """An input for the sample rate is held at that, and a streaming model gets its chunk."""
    rate = entry.sample_rate or space.source_rate or space.rate
    if entry.chunk is None and entry.features is None:
        entry = completed(entry, stream_keys(entry, ports.inputs, rate), GRAPH)
    rate = entry.sample_rate or rate
    held = {spec.name: rate for spec in ports.inputs[1:] if spec.name in RATE_NAMES}
    return entry.model_copy(update={"fixed_inputs": held | entry.fixed_inputs})


def _white(space: Space | None) -> int | None:
    if space is None or (isinstance(space, NumericSpace) and space.is_8bit):
        return 255
    if not isinstance(space, NumericSpace) or space.low.min() < 0:
        return None
    return 1 if space.high.max() <= 1 else 255
