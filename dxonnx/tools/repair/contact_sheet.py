"""The first traced images side by side, to judge their labels at a glance."""

import math
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from dxonnx.core.records.findings import Prediction
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.image.view import ImageView
from dxonnx.tools.repair.listing import Entry
from dxonnx.tools.repair.scope import Scope

_PICTURES_PER_ROW, _ROWS = 10, 10
_SIDE, _GAP, _PAIR_GAP = 112, 14, 2
_FONT_SIZE, _LINE, _LINES = 13, 16, 3
_INK, _FAINT = "#111111", "#666666"


def write_sheet(
    path: Path, title: str, entries: Sequence[Entry], source: Seeds, scope: Scope, space: ImageSpace
) -> None:
    paired = entries[0].finding is not None
    width = 2 * _SIDE + _PAIR_GAP if paired else _SIDE
    height = _SIDE + _LINES * _LINE + _PAIR_GAP
    columns, top = _PICTURES_PER_ROW // (1 + paired), 2 * _GAP + _LINE
    entries = entries[: columns * _ROWS]
    rows = math.ceil(len(entries) / columns)
    size = _GAP + columns * (width + _GAP), top + rows * (height + _GAP)
    sheet = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(_FONT_SIZE)
    draw.text((_GAP, _GAP), title, _INK, font)
    for rank, entry in enumerate(entries):
        row, column = divmod(rank, columns)
        left, upper = _GAP + column * (width + _GAP), top + row * (height + _GAP)
        index = entry.lead.index
        inputs = [source.read(index, index + 1).values[0]]
        inputs += [scope.folder.input(entry.finding)] if entry.finding else []
        for at, value in enumerate(inputs):
            picture = ImageView(space).canvas(value)
            sheet.paste(_tile(picture), (left + at * (_SIDE + _PAIR_GAP), upper))
        caption = [
            (f"{rank + 1}. index {index}", _FAINT),
            (f"label: {_words(entry.label, scope)}", _INK),
            (f"trusted: {_words(entry.trusted, scope)}", _INK),
        ]
        for number, (line, colour) in enumerate(caption):
            while draw.textlength(line, font) > width:
                line = line.removesuffix("...")[:-1] + "..."
            draw.text((left, upper + _SIDE + _PAIR_GAP + number * _LINE), line, colour, font)
    sheet.save(path)


def _words(prediction: Prediction | None, scope: Scope) -> str:
    if prediction is None:
        return "none"
    words = scope.presenter.describe(prediction).replace("…", "...")[:_SIDE]
    # Pillow's own font has few letters beyond ASCII.
    return words if words.isascii() and words.isprintable() else f"class {prediction}"


def _tile(image: Image.Image) -> Image.Image:
    scale = _SIDE / max(image.size)
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    image = image.resize(size, Image.Resampling.NEAREST if scale > 1 else Image.Resampling.LANCZOS)
    tile = Image.new("RGB", (_SIDE, _SIDE), "white")
    tile.paste(image, ((_SIDE - image.width) // 2, _SIDE - image.height))
    return tile
