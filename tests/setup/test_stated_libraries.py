"""What a folder's files state gives the tensors of the library that wrote them."""

import numpy as np
import pytest
from PIL import Image

from dxonnx.setup.assembly import assemble
from tests.inputs.text.builders import save_lines
from tests.setup.test_stated import colours, fed, opened

pytestmark = pytest.mark.large

TEXTS = ["A gripping, FUNNY film.", "Naïve café talk", "word " * 700, "It was dull"]


def download(name, folder, *patterns):
    hub = pytest.importorskip("huggingface_hub")
    hub.snapshot_download(name, local_dir=folder, allow_patterns=["*.json", "*.txt", *patterns])


def check_photos(data, folder, transform):
    """To within two levels of grey, since each library rounds between its two passes."""
    subjects, (model,) = opened(data / "imagenet/images", colours(folder))
    ours = fed(model, subjects.seeds.read(0, 12).values)
    names = [data / "imagenet/images" / subjects.seeds.name(at) for at in range(12)]
    theirs = np.stack([np.asarray(transform(Image.open(name).convert("RGB"))) for name in names])
    level = 1 / model.config.divide / min(model.config.std)
    np.testing.assert_allclose(ours, theirs, atol=2.01 * level)


@pytest.mark.parametrize(
    "name", ["microsoft/resnet-50", "google/vit-base-patch16-224", "facebook/dinov2-small"]
)
def test_an_image_processor(data, tmp_path, name):
    transformers = pytest.importorskip("transformers")
    download(name, tmp_path)
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path)
    check_photos(data, tmp_path, lambda photo: processor(photo)["pixel_values"][0])


@pytest.mark.parametrize(
    "name",
    [
        *("Beit", "Bit", "Blip", "ChineseCLIP", "CLIP", "ConvNext", "DeiT", "DINOv3ViT", "DPT"),
        *("EfficientNet", "Levit", "MobileNetV1", "MobileNetV2", "PoolFormer", "Pvt", "RTDetr"),
        *("Segformer", "Siglip", "ViT"),
    ],
)
def test_the_defaults_of_each_image_processor(data, tmp_path, name):
    processor = getattr(pytest.importorskip("transformers"), f"{name}ImageProcessor")()
    stated = f'{{"image_processor_type": "{name}ImageProcessor"}}'
    (tmp_path / "preprocessor_config.json").write_text(stated)
    check_photos(data, tmp_path, lambda photo: processor(photo)["pixel_values"][0])


def test_timm(data, tmp_path):
    timm = pytest.importorskip("timm")
    download("timm/resnet18.a1_in1k", tmp_path)
    stated = timm.get_pretrained_cfg("resnet18.a1_in1k").to_dict()
    check_photos(
        data, tmp_path, timm.data.create_transform(**timm.data.resolve_data_config(stated))
    )


@pytest.mark.parametrize("is_changed", [False, True])
def test_sentence_transformers(tmp_path, is_changed):
    library, folder = pytest.importorskip("sentence_transformers"), tmp_path / "model"
    download("sentence-transformers/all-MiniLM-L6-v2", tmp_path / "hub", "model.safetensors")
    theirs = library.SentenceTransformer(str(tmp_path / "hub"), device="cpu")
    if is_changed:
        pooling = type(theirs[1])
        modules = [theirs[0], pooling(384, pooling.POOLING_MODES, include_prompt=False)]
        modules += [library.models.Dense(6 * 384, 16), theirs[2]]
        prompts = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
        theirs = library.SentenceTransformer(modules=modules, device="cpu", **prompts)
        theirs.save(str(folder))
    else:
        (tmp_path / "hub").rename(folder)
    download("Xenova/all-MiniLM-L6-v2", tmp_path / "export", "onnx/model.onnx")
    (tmp_path / "export/onnx").rename(folder / "onnx")
    subjects, models = opened(save_lines(tmp_path, TEXTS), folder)
    ours = assemble(subjects.config, models, [])[0].heads[0].answers(subjects.samples)
    np.testing.assert_allclose(ours["embedding"], theirs.encode(TEXTS), atol=1e-4)
