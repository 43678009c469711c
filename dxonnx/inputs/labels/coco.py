"""Boxes from a file of annotations in COCO's format, in the seeds' own coordinates."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from dxonnx.core.errors import SeedError
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.image.source import ImageSeeds
from dxonnx.inputs.labels.classes import fold_name
from dxonnx.inputs.labels.keys import owners_of
from dxonnx.io.images.decode import Page, upright_box
from dxonnx.io.tables.cells import is_count
from dxonnx.portable.arrays import Array

_Id = Annotated[int | str, AfterValidator(lambda id_: int(id_) if is_count(str(id_)) else id_)]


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


def read_coco(path: Path, data: Any, seeds: Seeds, frame: str | None) -> Array:
    """Per seed, its objects as a text in JSON, or an empty text if the file does not list it."""
    if not isinstance(seeds, ImageSeeds):
        raise SeedError(
            f"{path}: COCO's annotations go by file name, so the seeds must be image files"
        )
    try:
        content = _File.model_validate(data)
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
    seeds.label_classes = [each.name for each in ranked]
    owners = owners_of(seeds.names or (), [image.file_name for image in content.images])
    listed = {
        index: (content.images[owner], page)
        for index, owner in enumerate(owners)
        if owner >= 0 and (page := seeds.page(index))
    }
    # One tool made all the boxes, so a photo that shows their frame speaks for those that cannot.
    frames = {frame or _frame(*pair) for pair in listed.values()} - {None}
    labels = [""] * len(seeds)
    for index, (image, page) in listed.items():
        own = frame or _frame(image, page) or (min(frames, key=str) if len(frames) == 1 else None)
        if own is None and page.orientation != 1 and by_image[image.id]:
            raise SeedError(
                f"{path}: EXIF turns {image.file_name!r}, and the sizes here do not show if its "
                'boxes were drawn before or after. Set [seeds] box_frame = "stored" or "upright"'
            )
        orientation = page.orientation if own == "stored" else 1
        size: Sequence[float] = page.size[::-1] if orientation > 4 else page.size
        if image.height > 0 and image.width > 0:  # the files may have been resized since
            size = image.height, image.width
        objects = [
            [*categories[each.category_id], each.iscrowd, *corners]
            for each in by_image[image.id]
            if (corners := _in_seed(*upright_box(each.bbox, size, orientation), seeds))
        ]
        labels[index] = json.dumps(objects)
    if not any(labels):
        raise SeedError(f"{path}: none of its images has the file name of a seed")
    if missing := labels.count(""):
        seeds.notes.append(
            f"{path.name} does not list {missing:,} of the seeds, which have no label."
        )
    return np.array(labels, object)


def _frame(image: _Image, page: Page) -> str | None:
    """A photo that EXIF lays on its side shows by the listed sizes how the boxes were drawn."""
    agreement = (image.height - image.width) * (page.size[0] - page.size[1])
    if page.orientation <= 4 or not agreement:
        return None
    return "upright" if agreement > 0 else "stored"


def _in_seed(corners: Array, size: Array, seeds: ImageSeeds) -> list[float]:
    """A box's corners once its image is fitted to the seeds' size. Empty if none of it is left."""
    frame = np.array(seeds.space.shape[1::-1], float)
    scale = frame / size
    if seeds.fit in ("crop", "pad"):
        scale[:] = scale.max() if seeds.fit == "crop" else scale.min()
    corners = (corners * scale + (frame - size * scale) / 2).clip(0, frame).round(2)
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
            raise SeedError(
                f"{seeds.labels_path}: none of its categories is a class of the models. List "
                "their classes in order in a file, by these names, and set [oracle] class_names"
            )
        seeds.notes.append(f"The models' classes are taken to be the categories, {how} their ids.")
    elif unknown := sorted(name for name, at in places.items() if at < 0):
        # A class that the file lacks as well may be the same one, as motorbike is motorcycle.
        if lacking := by_name.keys() - {"n/a", *map(fold_name, seeds.label_classes)}:
            raise SeedError(
                f"{seeds.labels_path}: its category {unknown[0]!r} is no class of the models, and "
                f"their {min(lacking)!r} is none of its categories. If those are one, rename it "
                "in [oracle] class_names. If not, list the models' classes among the categories"
            )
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
