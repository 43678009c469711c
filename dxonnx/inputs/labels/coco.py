"""Boxes from a file of annotations in COCO's format, in the seeds' own coordinates."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from dxonnx.core.errors import SeedError
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.image.source import ImageSeeds
from dxonnx.inputs.labels.classes import fold_name
from dxonnx.portable.arrays import Array

_Id = int | str


class _Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Image(_Entry):
    id: _Id
    file_name: str
    height: float = 0
    width: float = 0


class _Annotation(_Entry):
    image_id: _Id
    category_id: _Id
    bbox: tuple[float, float, float, float]  # left, top, width, height
    iscrowd: bool = False


class _Category(_Entry):
    id: _Id
    name: str


class _File(_Entry):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


class LabelledObjects(list[int]):
    """A seed's true answer. A record holds the list, which is the class of each single object."""

    def __init__(self, classes: Array, boxes: Array, is_crowd: Array) -> None:
        super().__init__(sorted(classes[~is_crowd].tolist()))
        self.classes, self.boxes, self.is_crowd = classes, boxes, is_crowd


def is_coco(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4096).decode("utf-8-sig", "ignore")
    return path.suffix.lower() == ".json" and start.lstrip().startswith("{")


def read_coco(path: Path, seeds: Seeds) -> Array:
    """Per seed, its objects as a text in JSON, or an empty text if the file does not list it."""
    if not isinstance(seeds, ImageSeeds):
        raise SeedError(
            f"{path}: COCO's annotations go by file name, so the seeds must be image files"
        )
    try:
        content = _File.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][:3]))
        raise SeedError(
            f"{path}: is not in COCO's format: {place}{place and ': '}{first['msg']}"
        ) from None
    ranked = sorted(content.categories, key=lambda each: (isinstance(each.id, str), each.id))
    categories = {each.id: [each.name, each.id, at, len(ranked)] for at, each in enumerate(ranked)}
    by_image: defaultdict[_Id, list[_Annotation]] = defaultdict(list)
    for each in content.annotations:
        if each.category_id not in categories:
            raise SeedError(f"{path}: uses the category {each.category_id!r}, but does not list it")
        by_image[each.image_id].append(each)
    by_name: defaultdict[str, list[_Image]] = defaultdict(list)
    for image in content.images:
        by_name[PureWindowsPath(image.file_name).name].append(image)
    labels = []
    for index, name in enumerate(seeds.names or ()):
        found = _image_of(name, by_name.get(PureWindowsPath(name).name, []))
        size: tuple[float, float] | None = seeds.original_size(index)
        if found is None or size is None:
            labels.append("")
            continue
        if found.height > 0 and found.width > 0:  # the files may have been resized since
            size = found.height, found.width
        objects = [
            [*categories[each.category_id], each.iscrowd, *corners]
            for each in by_image[found.id]
            if (corners := _in_seed(each.bbox, size, seeds))
        ]
        labels.append(json.dumps(objects))
    if not any(labels):
        raise SeedError(f"{path}: none of its images has the file name of a seed")
    if missing := labels.count(""):
        seeds.notes.append(
            f"{path.name} does not list {missing:,} of the seeds, which have no label."
        )
    return np.array(labels, object)


def _image_of(name: str, namesakes: Sequence[_Image]) -> _Image | None:
    """Folders count only where several images share a file name."""
    if len(namesakes) > 1:
        paths = [f"/{PureWindowsPath(each.file_name).as_posix()}" for each in namesakes]
        fits = [path.endswith(f"/{name}") or f"/{name}".endswith(path) for path in paths]
        namesakes = [each for each, fit in zip(namesakes, fits, strict=True) if fit]
    return namesakes[0] if len(namesakes) == 1 else None


def _in_seed(box: Sequence[float], size: tuple[float, float], seeds: ImageSeeds) -> list[float]:
    """A box's corners once its image is fitted to the seeds' size. Empty if none of it is left."""
    frame, own = np.array(seeds.space.shape[1::-1], float), np.array(size[::-1], float)
    scale = frame / own
    if seeds.fit in ("crop", "pad"):
        scale[:] = scale.max() if seeds.fit == "crop" else scale.min()
    corners = np.array([box[:2], np.add(box[:2], box[2:])]) * scale + (frame - own * scale) / 2
    corners = corners.clip(0, frame).round(2)
    return corners.ravel().tolist() if (corners[1] > corners[0]).all() else []


def labelled_objects(
    seeds: Seeds, class_names: Sequence[str], width: int
) -> list[LabelledObjects | None] | None:
    """Categories are matched by name. Without names they go in the order of their ids if there
    are as many as the models have classes, and by id for models that do not show how many."""
    if seeds.labels_path is None or seeds.labels is None:  # the names of folders are no boxes
        return None
    if seeds.labels.dtype != object:
        raise SeedError(
            f"{seeds.labels_path}: a detector's labels must be a .json file in COCO's format"
        )
    listed = [json.loads(text) if text else None for text in seeds.labels.tolist()]
    categories = {tuple(each[:4]) for objects in listed for each in objects or ()}
    by_name = {fold_name(name): at for at, name in enumerate(class_names)}
    places = {name: by_name.get(fold_name(name), -1) for name, *_ in categories}
    if categories and max(places.values()) < 0:
        if all(count == width for *_, count in categories):
            places, how = {name: at for name, _, at, _ in categories}, "in the order of"
        elif not class_names and all(
            isinstance(at, int) and (at < width or not width) for _, at, *_ in categories
        ):
            places, how = {name: at for name, at, *_ in categories}, "numbered by"
        else:
            seeds.notes.append(
                f"The labels are not used: no category in {seeds.labels_path.name} is a class of "
                "the models. [oracle] class_names can name their classes."
            )
            return None
        seeds.notes.append(f"The models' classes are taken to be the categories, {how} their ids.")
    elif unknown := sorted(name for name, at in places.items() if at < 0):
        seeds.notes.append(
            f"The labels of {len(unknown):,} of the categories, such as {unknown[0]!r}, are not "
            "used, since the models do not share such a class."
        )
    labels: list[LabelledObjects | None] = []
    for objects in listed:
        rows = [[places[each[0]], *each[4:]] for each in objects or () if places[each[0]] >= 0]
        table = np.array(rows, float).reshape(-1, 6)
        found = LabelledObjects(table[:, 0].astype(int), table[:, 2:], table[:, 1] > 0)
        labels.append(None if objects is None else found)
    return labels
