"""Readers of seeds and labels."""

from dxonnx.seeds.base import SeedBatch, Seeds
from dxonnx.seeds.labels.names import read_class_names
from dxonnx.seeds.labels.truth import true_labels
from dxonnx.seeds.sources import SEED_READERS, open_seeds

__all__ = ["SEED_READERS", "SeedBatch", "Seeds", "open_seeds", "read_class_names", "true_labels"]
