"""Download three ImageNet classifiers and export them. Needs timm and transformers."""

import csv
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from recipe import Recipe, main

NETWORKS = ("resnet18", "resnet50", "vit_base")


def prepare(recipe: Recipe) -> None:
    for name in NETWORKS:
        if not recipe.model(name).exists():
            print(f"Exporting {name}")
            # A fixed batch of 1 is the exporter's default, and what most vendors hand over.
            recipe.export(f"networks.py:{name}", name, "1x3x224x224")
    with (recipe.data / "labels.csv").open(encoding="utf-8", newline="") as file:
        labels = [(row["file"], row["class_index"]) for row in csv.DictReader(file)]
    with (recipe.out / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("file", "label"), *labels])
    recipe.write_config()


if __name__ == "__main__":
    main(__file__, prepare, needs=["images", "labels.csv", "classes.txt"])
