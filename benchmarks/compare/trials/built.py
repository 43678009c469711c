"""The families that need no outside data."""

from benchmarks.compare.trials import detectors, digits, pictures, sequences, tables
from benchmarks.compare.trials.judging import Maker

BUILT: dict[str, Maker] = {
    "Keras digits": digits.keras_digits,
    "PyTorch digits": digits.pytorch_digits,
    "table classes": tables.table_classes,
    "small sample": tables.small_sample,
    "four bits": tables.four_bits,
    "values": tables.table_values,
    "values with a tolerance": tables.table_values_with_tolerance,
    "labels": tables.table_labels,
    "embeddings": tables.table_embeddings,
    "several heads": tables.table_heads,
    "trees": tables.trees,
    "open size": pictures.open_classifier,
    "segmenter": pictures.segmenter,
    "upscaler": pictures.upscaler,
    "feature maps": pictures.backbone,
    "keypoints": detectors.pose,
    "instance masks": detectors.instances,
    "unknown detector": detectors.unknown_detector,
    "text classes": sequences.text_classes,
    "text embeddings": sequences.text_embeddings,
    "stream": sequences.stream,
}
