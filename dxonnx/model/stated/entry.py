"""Complete a model's entry with what its files state."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

from pydantic import ValidationError

from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ModelError
from dxonnx.core.layout import InputSpec, image_axes
from dxonnx.model.stated import sentences, sound
from dxonnx.model.stated.answers import answer_keys
from dxonnx.model.stated.images import Processor, Timm
from dxonnx.model.stated_files import SideFile, read_json, side_file, transformers_config
from dxonnx.model.text_files import takes_text, tokenizer_path
from dxonnx.portable.arrays import Json

SCALING = ("preset", "divide", "mean", "std")
GEOMETRY = ("preset", "resize", "crop", "letterbox")
LONGEST_TEXT = 2**17  # tokens; transformers writes 1e30 for no limit


@dataclass(frozen=True)
class Ports:
    """What a model declares of its inputs and outputs."""

    inputs: tuple[InputSpec, ...]  # the main one first
    outputs: dict[str, tuple[int | None, ...]]  # () for a shape that is not declared
    quantisation: tuple[float, float] | None = None  # the main input's scale and zero point
    is_onnx: bool = True
    metadata: Mapping[str, str] = field(default_factory=dict)

    @property
    def takes_reals(self) -> bool:
        return self.inputs[0].dtype.kind == "f" or self.quantisation is not None


def has_any(entry: ModelConfig, keys: Iterable[str]) -> bool:
    return any(getattr(entry, key) not in (None, {}) for key in keys)


def completed(entry: ModelConfig, keys: Json, source: str) -> ModelConfig:
    """The entry with those of the keys that it lacks, and a record of where they came from."""
    keys = {key: value for key, value in keys.items() if not has_any(entry, [key])}
    if not keys:
        return entry
    sources = (entry.sources or {}) | dict.fromkeys(keys, source)
    return ModelConfig.model_validate(dict(entry) | keys | {"sources": sources})


def with_stated(entry: ModelConfig, ports: Ports, white: int | None = 255) -> ModelConfig:
    """`white` is a white pixel's value in the seeds, or `None` if they hold no plain pixels."""
    config = transformers_config(entry.path)
    if takes_text(entry, ports.inputs[0]):
        entry = _with_text(entry, ports)
    elif white is not None:
        entry = _with_pixels(entry, ports, config, white)
    entry = _with_sound(entry, ports)
    if config and not entry.pooling:
        rows = {shape[-1] if shape else None for shape in ports.outputs.values() if len(shape) < 3}
        read = partial(answer_keys, config, rows, has_task=entry.task is not None)
        entry = _from(entry, config, read)
    return entry


def _from(entry: ModelConfig, file: SideFile, read: Callable[[], Json]) -> ModelConfig:
    """A file's values may be of any type, so a failure to read them is the file's."""
    is_module = file.path.parent.name.endswith("Pooling")
    try:
        return completed(entry, read(), "/".join(file.path.parts[-2 if is_module else -1 :]))
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{first['input']!r:.60} as `{first['loc'][0]}`"
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"a value that its library would not take ({error!s:.80})"
    raise ModelError(f"{file.path}: states {cause}. Mend the file, or move it away.")


def _with_pixels(entry: ModelConfig, ports: Ports, config: SideFile, white: int) -> ModelConfig:
    axes = image_axes(ports.inputs[0].shape, entry.layout)
    if axes is None or not axes.channel_axis:
        return entry
    file = side_file(entry.path, "preprocessor_config.json")
    if not file:  # a processor for images and texts keeps each part under a key
        both = side_file(entry.path, "processor_config.json")
        file = SideFile(both.path, both.get("image_processor"))
    reader: Processor | Timm
    if config.get("pretrained_cfg"):
        reader = Timm(config)
    elif file and not file.get("sampling_rate"):
        reader = Processor.of(file, config)
    else:
        return entry
    own, file = entry, reader.file

    def scaling() -> Json:
        keys = reader.scaling() | reader.channels()
        return keys | {"divide": keys["divide"] * white / 255}

    if ports.takes_reals and not has_any(own, SCALING):  # else the graph scales the pixels itself
        entry = _from(entry, file, scaling)
    if not has_any(own, GEOMETRY):
        fixed = (axes.height, axes.width) if axes.height and axes.width else None
        entry = _from(entry, file, partial(reader.geometry, fixed))
        if entry.interpolation is None:
            entry = _from(entry, file, reader.filter)
    return entry


def _with_sound(entry: ModelConfig, ports: Ports) -> ModelConfig:
    """Only clips are fed by these keys, so they do no harm to a model that gets other seeds."""
    if stated := sound.stated_rate(entry, ports.metadata):
        entry = completed(entry, {"sample_rate": stated[0]}, stated[1])
    file = side_file(entry.path, "preprocessor_config.json")
    if not file:
        both = side_file(entry.path, "processor_config.json")
        file = SideFile(both.path, both.get("feature_extractor"))
    if file.get("sampling_rate"):
        entry = _from(entry, file, lambda: {"sample_rate": file.get("sampling_rate")})
        if entry.features is None:
            entry = _from(entry, file, partial(sound.extractor_keys, file))
    main = ports.inputs[0]
    widths = {shape[-1] for shape in ports.outputs.values() if len(shape) == 3}
    may_hear = main.dtype.kind == "f" and len(main.shape) < 4
    if may_hear and widths and (file := sound.vocabulary(entry.path)):
        entry = _from(entry, file, partial(sound.token_keys, file, widths))
    return entry


def _with_text(entry: ModelConfig, ports: Ports) -> ModelConfig:
    for name, read in (
        ("sentence_bert_config.json", sentences.feeding_keys),
        ("config_sentence_transformers.json", sentences.prompt_keys),
    ):
        if file := side_file(entry.path, name):
            entry = _from(entry, file, partial(read, file))
    if tokenizer := tokenizer_path(entry):
        file = read_json(tokenizer.with_name("tokenizer_config.json"))
        if type(most := file.get("model_max_length")) is int and 2 < most <= LONGEST_TEXT:
            entry = completed(entry, {"max_length": most}, file.path.name)
    # A graph that gives a row for each text has done the pooling, and all that follows it.
    shapes = [s for name, s in ports.outputs.items() if entry.output in (None, name)]
    rows = [n for n, s in ports.outputs.items() if s in shapes and len(s) == 2]
    if set(rows) - {"pooler_output"} or not any(len(shape) in (0, 3) for shape in shapes):
        return entry
    if (file := side_file(entry.path, "modules.json")) and entry.modules is None:
        entry = _from(entry, file, partial(sentences.module_keys, file, entry.path))
    if file := sentences.pooling_file(entry.path):
        entry = _from(entry, file, partial(sentences.pooling_keys, file))
    return entry
