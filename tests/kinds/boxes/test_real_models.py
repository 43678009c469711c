"""Real detectors, each against a source that shares no code with its decoder."""

import warnings

import numpy as np
import onnx
import pytest
from PIL import Image

from dxonnx.core.config import SeedsConfig
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.sources import open_seeds
from dxonnx.kinds.boxes.coco_classes import BY_ID, IN_USE
from dxonnx.kinds.boxes.tally import average_precision, detections
from dxonnx.kinds.registry import true_labels
from dxonnx.portable.oracles.box_geometry import overlaps
from dxonnx.portable.oracles.labels import sigmoid
from tests.builders import save
from tests.kinds.boxes.builders import CONVENTIONS, MEAN, STD, UNKNOWN, objects, rewrapped
from tests.loading import ensemble_of

SIZE = (360, 480)  # no model's own, so each has a way back to go


def photos(data, count, size=SIZE, fit="stretch"):
    folder = data / "coco"
    config = SeedsConfig(
        path=folder / "images", labels=folder / "annotations.json", size=size, fit=fit
    )
    seeds = open_seeds(config, SeedHint())
    return seeds, seeds.read(0, count).values


@pytest.mark.large
@pytest.mark.parametrize(
    ("name", "fit"),
    [
        ("yolox_nano", "crop"),
        ("yolox_nano", "pad"),
        ("deimv2_atto", "stretch"),
    ],
)
def test_detections_match_the_labelled_boxes(data, name, fit):
    pytest.importorskip("pycocotools")
    seeds, images = photos(data, 73, fit=fit)
    ensemble = ensemble_of([data / f"vision/{name}.onnx"], images)
    labels = true_labels(seeds, "boxes", ensemble.class_names, 80)
    found = [detections(one) for one in ensemble.heads[0].verdict(images)]
    assert average_precision(found, labels).overall > 0.25


@pytest.mark.large
def test_faces_lie_in_labelled_people_and_match_across_families(data):
    seeds, images = photos(data, 73)
    listed = (data / "coco/faces.txt").read_text().split()
    rows = [at for at, name in enumerate(seeds.names) if name in listed]
    models = [data / "vision/yunet_n_320_320.onnx", data / "wild/ultraface_rfb320.onnx"]
    ensemble, labels = ensemble_of(models, images), true_labels(seeds, "boxes", IN_USE, 80)
    inside, shares = [], []
    for row, pair in zip(rows, ensemble.verdict(images[rows]).T, strict=True):
        own, other = (objects(ensemble, one)[:, 1:5] for one in pair)
        people = labels[row].boxes[labels[row].classes == 0]
        for box in np.concatenate([own, other]):
            centre = (box[:2] + box[2:]) / 2
            inside.append(((people[:, :2] < centre) & (centre < people[:, 2:])).all(axis=1).any())
        shares += overlaps(other, own).max(axis=1, initial=0).tolist()
    assert len(shares) >= 15 and np.mean(inside) > 0.9 and np.median(shares) > 0.7


@pytest.mark.large
@pytest.mark.parametrize(
    "convention", [each for each in CONVENTIONS if each not in ("yolox", "ultraface")]
)
def test_yolox_rewrapped_gives_the_same_boxes(data, tmp_path, convention):
    original = data / "vision/yolox_nano.onnx"
    core = onnx.version_converter.convert_version(onnx.load(original), 17)
    path = save(rewrapped(core, convention, ids=[BY_ID.index(name) for name in IN_USE]), tmp_path)
    _, images = photos(data, 4, (416, 416))
    entry = {"path": path} | ({"detector": UNKNOWN} if convention == "unknown" else {})
    ensemble = ensemble_of([original, entry], images)
    answers = ensemble.verdict(images)
    assert sum(len(objects(ensemble, one)) for one in answers[0]) >= 4
    for own, twin in answers.T:
        np.testing.assert_allclose(objects(ensemble, twin), objects(ensemble, own), atol=0.02)
    assert ensemble.heads[1].gradient is not None, ensemble.heads[1].no_gradient_reason


def exported(module, inputs, path, input_names, output_names):
    import torch

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        names = {"input_names": input_names, "output_names": output_names}
        torch.onnx.export(module.eval(), inputs, path, dynamo=False, opset_version=17, **names)
    return path


def assert_same(ensemble, one, wanted, least):
    """`wanted` has the family's own `boxes`, `labels` and `scores`."""
    boxes, labels, scores = (wanted[key].numpy() for key in ("boxes", "labels", "scores"))
    found = one["classes"] >= 0
    found &= sigmoid(one["scores"]) > least
    assert found.sum() == (scores > least).sum() > 0
    for box, label, score in zip(
        boxes[scores > least], labels[scores > least], scores[scores > least], strict=True
    ):
        gaps = np.abs(one["boxes"] - box.clip(0, SIZE[::-1] * 2)).max(axis=1)
        fits = (
            (gaps < 0.5)
            & (one["classes"] == label)
            & (np.abs(sigmoid(one["scores"]) - score) < 1e-3)
        )
        assert fits.any()


@pytest.mark.large
def test_detr_against_the_post_processing_of_transformers(data, tmp_path):
    import torch

    transformers = pytest.importorskip("transformers")
    network = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
    processor = transformers.AutoImageProcessor.from_pretrained("facebook/detr-resnet-50")

    class Outputs(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, pixel_values, pixel_mask):
            result = self.network(pixel_values=pixel_values, pixel_mask=pixel_mask)
            return result.logits, result.pred_boxes

    _, images = photos(data, 1)
    fed = processor(Image.fromarray(images[0]), do_resize=False, return_tensors="pt")
    assert (tuple(processor.image_mean), tuple(processor.image_std)) == (MEAN, STD)
    with torch.no_grad():
        (wanted,) = processor.post_process_object_detection(network(**fed), 0.5, [SIZE])
    names = ["pixel_values", "pixel_mask"]
    path = exported(
        Outputs(),
        tuple(map(fed.get, names)),
        tmp_path / "detr.onnx",
        names,
        ["logits", "pred_boxes"],
    )
    ensemble = ensemble_of([path], images)
    assert (ensemble.heads[0].decoder.family, ensemble.class_names) == ("detr", BY_ID)
    assert_same(ensemble, ensemble.heads[0].verdict(images)[0], wanted, 0.5)
    assert ensemble.heads[0].gradient is not None, ensemble.heads[0].no_gradient_reason


@pytest.mark.large
def test_an_export_of_torchvision_against_its_own_post_processing(data, tmp_path):
    """Its weights are random, which changes nothing about how its outputs are read."""
    import torch

    detection = pytest.importorskip("torchvision.models.detection")
    torch.manual_seed(0)
    network = detection.ssdlite320_mobilenet_v3_large(
        weights_backbone=None, num_classes=3, detections_per_img=40
    )
    _, images = photos(data, 4)
    batch = torch.from_numpy(images).permute(0, 3, 1, 2) / 255
    for layer in network.modules():  # so that the signal reaches the end
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        network.head(list(network.backbone(batch * 2 - 1).values()))
        (wanted,) = network.eval()(batch[:1])
    path = exported(
        network, (batch[:1],), tmp_path / "ssd.onnx", ["images"], ["boxes", "scores", "labels"]
    )
    ensemble = ensemble_of([path], images[:1])
    (head,) = ensemble.heads
    assert head.decoder.family == "torchvision"
    assert_same(ensemble, head.verdict(images[:1])[0], wanted, 0)
    assert head.gradient is not None, head.no_gradient_reason
    ahead = head.gradient.forward(images[:1].astype(np.float32)).answers[0]
    np.testing.assert_allclose(
        objects(ensemble, ahead)[:, 5].max(), torch.logit(wanted["scores"][0]), atol=1e-2
    )
