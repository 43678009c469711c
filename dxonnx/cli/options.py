"""Arguments and flags that several commands take. `None` leaves the config file's value."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

SEEDS, SEARCH, COVERAGE, PAPER, RUNNING = (
    "Seeds",
    "Search",
    "Coverage",
    "DeepXplore's settings",
    "Running and CI",
)
LIMITS = "What passes (by default, the verdicts same and close)"


class DeviceName(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


def option(
    help_text: str, panel: str | None = None, metavar: str | None = None, *names: str
) -> Any:
    return typer.Option(
        *names, help=help_text, rich_help_panel=panel, metavar=metavar, show_default=False
    )


def argument(metavar: str, help_text: str) -> Any:
    return typer.Argument(metavar=metavar, help=help_text, show_default=False)


def tables(
    path: Path | None,
    offset: int | None,
    limit: int | None,
    labels: Path | None = None,
    label_column: str | None = None,
    *,
    device: DeviceName | None = None,
    **search: object,
) -> dict[str, dict[str, object]]:
    """The flags about seeds and the search, as the tables of a config file."""
    chosen = {"path": path, "offset": offset, "limit": limit}
    return {
        "seeds": {**chosen, "labels": labels, "label_column": label_column},
        "search": {**search, "device": device and device.value},
    }


MODEL_FORMS = "ONNX, TFLite or OpenVINO files, their folders, or source models such as .keras."
Models = Annotated[list[Path] | None, argument("MODEL", MODEL_FORMS)]
Pair = Annotated[list[Path] | None, argument("REFERENCE CANDIDATE", "A model and its copy.")]
RunPath = Annotated[Path, argument("RUN", "A run folder.")]
NewRun = Annotated[Path, option("The run folder to make.", None, "DIR", "--out")]
ConfigFile = Annotated[Path | None, option("A TOML config file. Flags win over it.", None, "FILE")]
Json = Annotated[bool, option("Print the result as JSON.", None, None, "--json")]
Device = Annotated[DeviceName | None, option("auto (default), cpu or cuda.", None, "NAME")]

Seeds = Annotated[
    Path | None,
    option(
        "The inputs to start from: images (a folder or zip), arrays (.npy, .npz or IDX), a table "
        "(CSV, Parquet or a workbook), texts (.txt, .jsonl or a column of a table) or sound "
        "(a folder or zip).",
        SEEDS,
        "PATH",
    ),
]
Offset = Annotated[int | None, option("Skip this many seeds.", SEEDS, "N")]
Limit = Annotated[int | None, option("Use at most this many seeds.", SEEDS, "N")]
Labels = Annotated[Path | None, option("A file with the seeds' true labels.", SEEDS, "PATH")]
LabelColumn = Annotated[str | None, option("The column that holds the labels.", SEEDS, "NAME")]

Constraints = Annotated[
    list[str] | None,
    option(
        "A change to allow, such as linf:eps=16; may be repeated. Images: light, occlusion, "
        "blackout and linf (the defaults), contrast, blur, rotate, shift, zoom, jpeg and noise. "
        "Tables: features. Other arrays: linf. Texts: typo and style (the defaults). "
        "Sound: snr, gain, shift and filter (the defaults), and linf.",
        SEARCH,
        "SPEC",
    ),
]

MaxDrift = Annotated[
    float | None, option("In the verdict's place: the largest mean drift that passes.", LIMITS, "D")
]
MaxFlips = Annotated[
    float | None,
    option("The largest share (0 to 1) of the seeds on which it may differ.", LIMITS, "RATE"),
]
MaxAccuracyDrop = Annotated[
    float | None,
    option("The most accuracy (0 to 1) that it may lose. Needs labels.", LIMITS, "RATE"),
]

Criterion = Annotated[
    str | None, option("nc (default), kmnc, nbc, snac or tknc.", COVERAGE, "NAME")
]
Threshold = Annotated[float | None, option("For nc: from 0 to 1; default 0.5.", COVERAGE, "T")]
Profile = Annotated[
    Path | None,
    option("For kmnc, nbc and snac: data that gives each neuron's range.", COVERAGE, "PATH"),
]
K = Annotated[
    int | None,
    option("Sections for kmnc (default 10), or rank for tknc (default 2).", COVERAGE, "N", "--k"),
]
