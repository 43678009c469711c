"""ImageNet classifiers, by their names on the Hugging Face hub."""

import torch
from torch import nn


class Logits(nn.Module):
    """A transformers classifier as a plain function from pixels to logits."""

    def __init__(self, classifier: nn.Module) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.classifier(pixel_values=pixels).logits


def mobilenetv3() -> nn.Module:
    import timm

    return timm.create_model("hf_hub:timm/mobilenetv3_small_100.lamb_in1k", pretrained=True)


def resnet18() -> nn.Module:
    import timm

    return timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True)


def resnet50() -> nn.Module:
    import timm

    return timm.create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True)


def vit_base() -> nn.Module:
    from transformers import ViTForImageClassification

    return Logits(ViTForImageClassification.from_pretrained("google/vit-base-patch16-224"))
