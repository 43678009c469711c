"""Write the config for the three PDF classifiers, with the rules and scaling in features.json."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from recipe import Recipe, main

NEEDS = ["pdf1.onnx", "pdf2.onnx", "pdf3.onnx", "virustotal-mal.csv.gz", "features.json"]


def prepare(recipe: Recipe) -> None:
    features = json.loads((recipe.data / "features.json").read_text(encoding="utf-8"))
    (recipe.out / "classes.txt").write_text("benign\nmalicious\n")
    recipe.write_config(
        {
            "mean": features["mean"],
            "std": features["std"],
            "increase": features["increment_only"],
            "free": features["increment_or_decrement"],
            "integer": [name for name in features["order"] if features["types"][name] != "float"],
        }
    )


if __name__ == "__main__":
    main(__file__, prepare, needs=NEEDS)
