"""What several benchmarks read from the reference data."""

import gzip
import json
from pathlib import Path
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Array

DIGITS, DIGIT_LABELS = "mnist/t10k-images-idx3-ubyte.gz", "mnist/t10k-labels-idx1-ubyte.gz"
IMAGENET = {"divide": 255, "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def mnist(data: Path) -> tuple[Array, Array]:
    """The 10,000 test digits, 28 by 28, and their labels."""
    images, labels = (
        np.frombuffer(gzip.decompress((data / name).read_bytes()), np.uint8, offset=header)
        for name, header in ((DIGITS, 16), (DIGIT_LABELS, 8))
    )
    return images.reshape(-1, 28, 28), labels


def lenets(data: Path) -> list[Path]:
    return [data / "mnist" / f"lenet{number}.onnx" for number in (1, 4, 5)]


def export_entry(data: Path, name: str) -> dict[str, Any]:
    """The `[[models]]` entry of one of the digit classifiers in exports/."""
    manifest = json.loads((data / "exports" / "manifest.json").read_text(encoding="utf-8"))
    return {"path": data / "exports" / f"{name}.onnx"} | manifest[f"{name}.onnx"]["preprocess"]


def pdf_features(data: Path) -> dict[str, Any]:
    return json.loads((data / "pdf" / "features.json").read_text(encoding="utf-8"))


def pdf_lines(data: Path) -> list[str]:
    """The header, the benign rows and the malicious ones."""
    benign, malicious = (
        gzip.decompress((data / "pdf" / f"{name}.csv.gz").read_bytes()).decode().splitlines()
        for name in ("google-ben", "virustotal-mal")
    )
    return benign + malicious[1:]
