"""Each model's boxes on the seed and on the finding, with the object at issue marked."""

from itertools import pairwise
from typing import Any, cast

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dxonnx.core.errors import SeedError
from dxonnx.core.records.comparison import Detection, WorstSeed
from dxonnx.core.records.findings import DisputedObject
from dxonnx.inputs.base.exhibits import Exhibit, Figure, Span, Strip
from dxonnx.inputs.base.view import Evidence
from dxonnx.kinds.base.view import AnswerView
from dxonnx.kinds.boxes.wording import BoxPresenter
from dxonnx.portable.arrays import Answers, Array, pack
from dxonnx.portable.decoders.boxes import DTYPE
from dxonnx.portable.oracles.box_gaps import PARTS, bitmap, given_parts
from dxonnx.portable.oracles.box_geometry import overlaps
from dxonnx.portable.oracles.labels import sigmoid

_SIDE = 256  # the longest side of a picture, which is as large as the page shows it
_AT_ISSUE, _OTHER, _INK = "#d9682c", "#3470c8", "#ffffff"
_DASH, _SMALLEST_MARK = 6, 20
_NAMED = 2  # objects at issue in a worst seed; more names would hide the picture
_HUE_STEP = 137  # degrees; the golden angle keeps neighbouring keypoints apart
_DOT, _TINT = 4, 140  # the radius of a keypoint, and the opacity of a mask out of 255


class BoxView(AnswerView):
    legend = (
        Span("The "),
        Span("object at issue", "raised"),
        Span(" is dashed where a model lacks it, beside the model's "),
        Span("other objects", "lowered"),
        Span("."),
    )

    worst_legend = (
        Span("An "),
        Span("object at issue", "raised"),
        Span(" has its score, and is dashed where a model does not report it. The "),
        Span("other objects", "lowered"),
        Span(" are in blue."),
    )

    def on_worst(self, canvas: Image.Image, worst: WorstSeed) -> list[Image.Image]:
        if worst.detections is None:
            return []
        issues, pictures = _at_issue(worst), []
        for model, own in enumerate(worst.detections):
            picture, scale = self._enlarged(canvas)
            draw = ImageDraw.Draw(picture)
            for each in (each for each in own if each.is_object):
                draw.rectangle(_on_picture(each, scale).tolist(), outline=_OTHER, width=2)
            for rank, (holder, each) in reversed(list(enumerate(issues))):
                box = _visible(_on_picture(each, scale))
                score = each.score if holder == model else each.other_score
                if each.is_object and (holder == model or not each.is_alone):
                    draw.rectangle(box.tolist(), outline=_AT_ISSUE, width=3)
                else:
                    _dashed(draw, box)
                if rank < _NAMED:
                    text = f"{self.presenter.name(each.label)[:20]} {score:.0%}"
                    _tag(draw, box, text, _AT_ISSUE, picture.width)
            pictures.append(picture)
        return pictures

    def _enlarged(self, canvas: Image.Image) -> tuple[Image.Image, float]:
        """A picture to draw on, and its pixels for each of the input's."""
        height, width = self.inputs.space.shape[:2]
        scale = _SIDE / max(height, width)
        size = max(1, round(width * scale)), max(1, round(height * scale))
        return canvas.convert("RGB").resize(size), scale

    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        finding = evidence.finding
        seed, value = self.inputs.canvas(evidence.seed), self.inputs.canvas(evidence.value)
        if seed is None or value is None or not evidence.answers or not finding.objects:
            return []
        before, after = _answers(evidence, "seed_"), _answers(evidence, "")
        issue = finding.objects[0]
        back = np.eye(3)
        if finding.motion:  # the boxes on the seed are stored as they were moved with the image
            back = np.linalg.pinv(np.vstack([finding.motion, back[2]]))
        sides = ("seed", seed, before, back), ("finding", value, after, np.eye(3))
        strips: list[Exhibit] = []
        for model, name in enumerate(evidence.names):
            drawn = {
                f"on the {where}": self._drawn(canvas, answers[model], issue, motion)
                for where, canvas, answers, motion in sides
            }
            strips.append(Strip([Figure(p, on, f"{name} {on}") for on, p in drawn.items()], name))
        return strips

    def _drawn(
        self, canvas: Image.Image, one: Any, issue: DisputedObject, motion: Array
    ) -> Image.Image:
        presenter = cast(BoxPresenter, self.presenter)
        picture, scale = self._enlarged(canvas)
        draw, places = ImageDraw.Draw(picture), presenter.oracle.objects(one)
        shares = overlaps(np.array([issue.box]), one["boxes"][places])[0]
        is_issue = (shares >= presenter.oracle.iou / 2) & (one["classes"][places] == issue.label)
        marked = places[np.argmax(shares * is_issue)] if is_issue.any() else None
        if marked is None:
            _dashed(draw, _visible(_moved(np.array(issue.box), motion) * scale))
        elif issue.part:
            _draw_part(picture, one, int(marked), issue.part, motion, scale)
        for place in sorted(places, key=lambda place: place == marked):
            box = _moved(one["boxes"][place], motion) * scale
            box, colour = (_visible(box), _AT_ISSUE) if place == marked else (box, _OTHER)
            draw.rectangle(box.tolist(), outline=colour, width=3 if place == marked else 2)
            # Only the boxes at the object at issue are named, so that no name hides it.
            if place == marked or (
                marked is None and shares[places == place][0] >= presenter.oracle.iou
            ):
                text = presenter.name(int(one["classes"][place]))[:20]
                text += f" {sigmoid(one['scores'][place]):.0%}"
                _tag(draw, box, text, colour, picture.width)
        return picture


def _at_issue(worst: WorstSeed) -> list[tuple[int, Detection]]:
    """With the model that has each: the objects lost or gained, or else those with a part in
    dispute, or else the box on whose score the two differ most."""
    every = [(model, each) for model, own in enumerate(worst.detections or ()) for each in own]
    every.sort(key=lambda entry: entry[1].other_score - entry[1].score)
    disputed = {each.box for each in worst.objects or ()}
    alone = [(model, each) for model, each in every if each.is_alone]
    return alone or [(model, each) for model, each in every if each.box in disputed] or every[:1]


def _on_picture(detection: Detection, scale: float) -> Array:
    return _moved(np.array(detection.box).clip(-1e6, 1e6), np.eye(3)) * scale


def _answers(evidence: Evidence, prefix: str) -> Answers:
    answers = np.zeros(len(evidence.names), DTYPE)
    try:
        for role in DTYPE.names or ():
            answers[role] = np.nan_to_num(evidence.answers[prefix + role], posinf=0, neginf=0)
        roles = {role: answers[role] for role in DTYPE.names or ()}
        for role in (role for role in (*PARTS, "gives") if prefix + role in evidence.answers):
            roles[role] = np.nan_to_num(evidence.answers[prefix + role], posinf=0, neginf=0)
        return pack(**roles)
    except (KeyError, ValueError):
        raise SeedError(f"{evidence.finding.answers_file}: it does not hold boxes") from None


def _draw_part(
    picture: Image.Image, one: Any, place: int, part: str, motion: Array, scale: float
) -> None:
    """The part of an object that is in dispute, less any keypoints that the model does not see."""
    draw, given = ImageDraw.Draw(picture), given_parts(one)

    def shown(points: Array) -> list[tuple[float, float]]:
        return list(map(tuple, (_carried(points, motion) * scale).clip(-_SIDE, 2 * _SIDE).tolist()))

    if part in ("keypoints", "visibility") and "keypoints" in given:
        points = one["keypoints"][place]
        for at, (x, y) in enumerate(shown(points[:, :2])):
            if points[at, 2] > 0.5:  # each has a hue of its own, so that an exchange shows
                hue = f"hsv({at * _HUE_STEP % 360},100%,100%)"
                draw.ellipse([x - _DOT, y - _DOT, x + _DOT, y + _DOT], hue, _INK)
    elif part == "angle" and "corners" in given:
        draw.polygon(shown(one["corners"][place]), outline=_INK, width=2)
    elif part == "mask" and "box_masks" in given:
        box = (_moved(one["boxes"][place], motion) * scale).clip(-_SIDE, 2 * _SIDE)
        left, top, right, bottom = np.rint(box).astype(int).tolist()
        mask = Image.fromarray(bitmap(one["box_masks"][place]) * np.uint8(_TINT))
        mask = mask.resize((max(right - left, 1), max(bottom - top, 1)))
        picture.paste(_INK, (left, top, left + mask.width, top + mask.height), mask)


def _carried(points: Array, motion: Array) -> Array:
    """A motion has rows first and counts from the middle of a pixel. Points have x first."""
    return (points - 0.5) @ motion[1::-1, 1::-1].T + motion[1::-1, 2] + 0.5


def _moved(box: Array, motion: Array) -> Array:
    """Its centre follows the motion, and its size the motion's scale."""
    centre = _carried((box[:2] + box[2:]) / 2, motion)
    half = np.abs(box[2:] - box[:2]) / 2 * np.sqrt(abs(np.linalg.det(motion[:2, :2])))
    return np.concatenate([centre - half, centre + half])


def _visible(box: Array) -> Array:
    """A tiny object is framed from a little way off, or its mark would be lost in the photo."""
    growth = np.maximum(_SMALLEST_MARK - (box[2:] - box[:2]), 0) / 2
    return box + np.concatenate([-growth, growth])


def _dashed(draw: ImageDraw.ImageDraw, box: Array) -> None:
    """Dashes on white, which show on any photo."""
    corners = box[[[0, 1], [2, 1], [2, 3], [0, 3], [0, 1]]].clip(-_SIDE, 2 * _SIDE)
    for start, end in pairwise(corners):
        points = np.linspace(
            start, end, max(2, int(np.abs(end - start).max() / _DASH)) // 2 * 2 + 2
        )
        for at, (first, second) in enumerate(pairwise(points.tolist())):
            draw.line([*first, *second], _INK if at % 2 else _AT_ISSUE, 2)


def _tag(draw: ImageDraw.ImageDraw, box: Array, text: str, colour: str, width: int) -> None:
    font = ImageFont.load_default(14)
    length, height = draw.textlength(text, font) + 6, 18
    left = max(0, min(box[0], width - length))
    top = box[1] - height if box[1] >= height else min(box[3], _SIDE / 2) * (box[3] < _SIDE / 2)
    draw.rectangle([left, top, left + length, top + height], colour)
    draw.text((left + 3, top + 1), text, _INK, font)
