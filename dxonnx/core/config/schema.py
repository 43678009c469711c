"""Every setting, with its default. One class per table of the config file."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)

Device = Literal["auto", "cpu", "cuda"]
Runtime = Literal["onnxruntime", "openvino", "litert"]
Strategy = Literal["auto", "deepxplore", "random"]
Layout = Literal["nchw", "nhwc", "flat"]
OutputKind = Literal["logits", "probabilities", "log_probabilities"]
Optimization = Literal["none", "basic", "extended", "all"]
Fit = Literal["crop", "stretch", "pad"]
Background = Literal["white", "black", "none"]
Preset = Literal["torchvision", "keras", "caffe"]
Pooling = Literal["mean", "cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
Task = Literal["single_label", "multi_label", "regression", "embedding", "generation"]
Family = Literal[
    "yolov8",
    "yolov5",
    "yolov10",
    "ultralytics-rt-detr",
    "yolox",
    "detr",
    "rt-detr",
    "torchvision",
    "tensorflow",
    "yunet",
    "ultraface",
]
BoxColumn = Literal[
    "x1", "y1", "x2", "y2", "cx", "cy", "w", "h", "score", "class", "scores", "objectness", "skip"
]


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_option(value: Any) -> Any:
    """Runtimes take their options as text, and a switch as 0 or 1."""
    if isinstance(value, bool):
        return str(int(value))
    return str(value) if isinstance(value, int | float) else value


Positive = Annotated[int, Field(gt=0)]
Numbers = Annotated[tuple[float, ...], BeforeValidator(_listed), Field(min_length=1)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
PositiveNumber = Annotated[float, Field(gt=0)]
Size = tuple[Positive, Positive]  # height, width
Samples = Annotated[int, Field(gt=1, le=2**16)]
SampleRate = Annotated[int, Field(ge=1000, le=384_000)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class BoxList(Section):
    """A detector's outputs, which stand side by side as one table with a row per box."""

    outputs: Annotated[Names, Field(min_length=1)]
    columns: tuple[BoxColumn, ...]
    units: Literal["pixels", "normalised"] = "pixels"


Detector = Annotated[
    Annotated[Family, Tag("name")] | Annotated[BoxList, Tag("table")],
    Discriminator(lambda given: "table" if isinstance(given, dict | BoxList) else "name"),
]


class SoundFeatures(Section):
    """A log-mel spectrogram, or with `n_mfcc` MFCCs. `None` means: the library's default."""

    library: Literal["librosa", "torchaudio", "kaldi", "tensorflow", "whisper", "ast"]
    n_fft: Samples | None = None
    win_length: Samples | None = None
    hop_length: Samples | None = None
    n_mels: Annotated[int, Field(gt=1, le=1024)] | None = None
    n_mfcc: Annotated[int, Field(gt=1)] | None = None
    f_min: Annotated[float, Field(ge=0)] | None = None
    f_max: PositiveNumber | None = None
    power: Literal[1, 2] | None = None
    mel_scale: Literal["htk", "slaney"] | None = None
    top_db: PositiveNumber | None = None
    log_offset: Annotated[float, Field(ge=0)] | None = None  # log(x + this), and not decibels


class ModelConfig(Section):
    """One `[[models]]` entry. `None` means: from the preset, or worked out from the graph."""

    path: Path
    name: str | None = None
    runtime: Runtime | None = None  # None: the one that its kind of file belongs to
    python: Path | None = None  # another interpreter to run it in
    timeout: PositiveNumber | None = None  # seconds for a call there; None: from the calls so far
    weights: Path | None = None  # of file.py:name, or of an MXNet symbol
    input_shapes: Names | None = None  # of a source model, each as "NAME=Nx3x224x224:float32"

    # From the user's units to the model's input: (x / divide - mean) / std.
    preset: Preset | None = None
    divide: PositiveNumber | None = None
    mean: Numbers | None = None
    std: Numbers | None = None
    layout: Layout | None = None
    channel_order: Literal["rgb", "bgr"] | None = None
    resize: Positive | Size | None = None  # the shorter side, or height and width
    crop: Positive | Size | None = None
    crop_offset: Literal["round", "floor"] | None = None  # where its margins cannot be equal
    interpolation: Literal["bilinear", "bicubic", "nearest"] | None = None
    letterbox: Literal["centre", "top-left"] | None = None  # keep the aspect, and pad with grey
    input_quantisation: tuple[PositiveNumber, float] | None = None  # scale and zero point

    tokenizer: Path | None = None  # None: the tokenizer.json beside the model, or one folder up
    max_length: Annotated[int, Field(gt=2)] | None = None  # in tokens
    prompt: str | None = None  # goes before every text
    lowercase: bool | None = None
    pooling: Pooling | Annotated[tuple[Pooling, ...], Field(min_length=1)] | None = None
    pool_prompt: bool | None = None  # None: the prompt's tokens are pooled with the text's
    modules: tuple[str, ...] | None = None  # after pooling: "normalize", or a Dense module's folder

    sample_rate: SampleRate | None = None
    normalize: Literal["clip", "bands", "none"] | None = None  # what gets mean 0 and variance 1
    features: SoundFeatures | None = None  # None: it takes the waveform
    chunk: Samples | None = None  # the new samples in each call of a streaming model
    context: Annotated[int, Field(ge=0, le=2**16)] | None = None  # the old samples before those

    input: str | None = None
    output: str | None = None
    fixed_inputs: dict[str, Any] = {}
    columns: dict[str, Names] | Names | None = None  # of a table: for its one input, or by input
    output_kind: OutputKind | None = None
    task: Task | None = None
    class_names: tuple[str, ...] | None = None
    class_map: tuple[Annotated[int, Field(ge=-1)], ...] | None = None  # shared class per output
    detector: Detector | None = None
    masks: Literal["softmax", "sigmoid"] | None = None  # whether its classes exclude each other
    output_range: tuple[float, float] | None = None  # black and white, in an output image
    output_channel_order: Literal["rgb", "bgr"] | None = None

    provider: Annotated[str, Field(min_length=1)] | None = None  # its runtime's kernels or device
    provider_options: dict[str, Annotated[str, BeforeValidator(_as_option)]] = {}
    optimization: Optimization = "all"
    exact_int8: bool = False

    sources: dict[str, str] | None = None  # where each key came from that the user did not give

    @property
    def device(self) -> Device | None:
        """The `provider`, if it is one that `[search] device` could name."""
        return "cpu" if self.provider == "cpu" else "cuda" if self.provider == "cuda" else None

    @field_validator("provider")
    @classmethod
    def _short(cls, provider: str | None) -> str | None:
        return provider and (provider.lower().removesuffix("executionprovider") or provider)

    @model_validator(mode="after")
    def _options_need_a_provider(self) -> Self:
        has_default = self.runtime == "openvino" or self.path.suffix.lower() == ".xml"
        if self.provider_options and self.provider is None and not has_default:
            raise ValueError("provider_options needs the `provider` that they are for")
        return self

    @model_validator(mode="after")
    def _exact_needs_the_optimiser(self) -> Self:
        if self.exact_int8 and self.optimization in ("none", "basic"):
            raise ValueError('exact_int8 works only with optimization = "extended" or "all"')
        return self

    @field_validator("output_range")
    @classmethod
    def _not_flat(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends is not None and ends[0] == ends[1]:
            raise ValueError("it must be [black, white], and those must differ")
        return ends

    @field_validator("std")
    @classmethod
    def _no_zero(cls, std: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if std is not None and 0 in std:
            raise ValueError(f"value {std.index(0) + 1} is 0; use 1 for a constant column")
        return std


class SeedsConfig(Section):
    """`[seeds]`: where the seeds are, and how to read a file that does not say so itself."""

    path: Path | None = None
    labels: Path | None = None
    label_column: str | None = None
    offset: Annotated[int, Field(ge=0)] = 0
    limit: Positive | None = None

    size: Size | None = None  # image files are brought to this size when read
    # For image files. `None` means: decided from the whole source and the models.
    fit: Fit | None = None
    white_level: PositiveNumber | None = None
    background: Background | None = None
    pages: Literal["all", "first"] | None = None

    box_frame: Literal["stored", "upright"] | None = None  # of COCO's boxes, where EXIF turns

    sample_rate: SampleRate | None = None  # of an array; for files, the rate to read them at

    layout: Literal["nchw", "nhwc"] | None = None
    key: str | None = None  # the array within an .npz file, or the sheet of a workbook

    columns: Names = ()  # the features by name, in the models' order; empty: all, as in the file
    id_column: str | None = None
    encoding: str | None = None  # of a text file with no byte-order mark; None: UTF-8
    header: bool | None = None
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    decimal: Literal[".", ","] | None = None


class Rule(Section):
    """What counts as a disagreement in one head."""

    kind: str | None = None  # None: the graph decides
    tolerance: Annotated[float, Field(ge=0)] | None = None
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    iou: Annotated[float, Field(gt=0, lt=1)] | None = None
    tokens: Annotated[int, Field(ge=1, le=1024)] | None = None
    class_names: Path | None = None

    def parameters(self) -> dict[str, Any]:
        """The keys that were given for the oracle itself."""
        return self.model_dump(exclude={"kind", "class_names"}, exclude_none=True)


class OracleConfig(Rule):
    """`[oracle]`, with a table `[oracle.heads.NAME]` for each head that needs another rule."""

    heads: dict[str, Rule] = {}

    def for_head(self, name: str) -> Rule:
        """A head's own keys win. One that names its kind takes no key from `[oracle]`."""
        own = self.heads.get(name, Rule())
        general = Rule(**self.model_dump(exclude={"heads"}))
        return own if own.kind else general.model_copy(update=own.model_dump(exclude_none=True))


class FeaturesConfig(Section):
    """`[features]`: which columns of a table may change. `"*"` stands for every column."""

    increase: Names = ()
    free: Names = ()
    integer: Names | None = None  # None: the columns that hold only whole numbers
    bounds: dict[str, tuple[float, float]] = {}
    one_hot: tuple[tuple[str, ...], ...] | None = None  # None: the groups that the seeds show
    max_move: PositiveNumber | dict[str, PositiveNumber] | None = None  # in standard deviations

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if both := sorted(set(self.increase) & set(self.free)):
            raise ValueError(f"column {both[0]!r} is under both increase and free")
        for name, (low, high) in self.bounds.items():
            if low > high:
                raise ValueError(f"the bounds of {name!r} must be [low, high]")
        return self


class CoverageConfig(Section):
    """`[coverage]`: the criterion that is measured and that guides the search."""

    criterion: str = "nc"
    threshold: Annotated[float, Field(ge=0, le=1)] = 0.5
    k: Annotated[int, Field(gt=0, le=10_000)] | None = None
    profile: Path | None = None


class SearchConfig(Section):
    """`[search]`."""

    constraints: Names = ()  # empty: those that suit the seeds
    strategy: Strategy = "auto"
    random_seed: Annotated[int, Field(ge=0)] = 0
    min_margin: Annotated[float, Field(ge=0)] | None = None  # None: the oracle's default
    shrink: bool = True
    amplify: bool = True
    reference: str | None = None  # None: every pair of models is compared
    effort: Annotated[float, Field(gt=0, le=1000)] = 1.0
    time_limit: PositiveNumber | None = None
    device: Device = "auto"
    lambda1: Annotated[float, Field(ge=0)] = 1.0
    lambda2: Annotated[float, Field(ge=0)] = 0.1
    step: PositiveNumber | None = None  # None: 10 of 255 of the input's range
    target_model: str | None = None
    target_coverage: Annotated[float, Field(gt=0, le=1)] | None = None


class Config(Section):
    """A whole audit."""

    models: tuple[ModelConfig, ...] = ()
    seeds: SeedsConfig = SeedsConfig()
    oracle: OracleConfig = OracleConfig()
    features: FeaturesConfig | None = None
    coverage: CoverageConfig = CoverageConfig()
    search: SearchConfig = SearchConfig()
