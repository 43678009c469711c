"""Train three malware classifiers on Drebin-215, and keep a fifth of the apps as seeds."""

import csv
import gzip
import sys
from pathlib import Path

import networks
import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from recipe import Recipe, main, predict

NETWORKS = ("mlp_200_200", "mlp_50_50", "mlp_200_10")
HELD_OUT_SHARE = 0.2
EPOCHS = 12
BATCH = 64


def read_apps(file: Path) -> tuple[str, np.ndarray]:
    """The header, and one shuffled row (label first) per distinct set of features.

    Half of the apps repeat another's features, and would be on both sides of a split.
    """
    with gzip.open(file, "rt", encoding="utf-8") as lines:
        header = next(lines).strip()
        rows = np.loadtxt(lines, np.uint8, delimiter=",")
    _, first = np.unique(rows[:, 1:], axis=0, return_index=True)
    return header, rows[np.random.RandomState(0).permutation(first)]


def train(model: torch.nn.Module, rows: np.ndarray) -> None:
    features, labels = torch.from_numpy(rows[:, 1:]).float(), torch.from_numpy(rows[:, 0]).long()
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(rows)).split(BATCH):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(features[batch]), labels[batch]).backward()
            optimizer.step()


def prepare(recipe: Recipe) -> None:
    header, rows = read_apps(recipe.data / "drebin215.csv.gz")
    held_out, training = np.split(rows, [round(len(rows) * HELD_OUT_SHARE)])
    if not (recipe.out / "seeds.csv").exists():
        np.savetxt(recipe.out / "seeds.csv", held_out, "%d", ",", header=header, comments="")
    labels = held_out[:, 0]
    print(f"Accuracy on {len(held_out)} of {len(rows)} distinct apps:")
    print(f"  always benign  {np.mean(labels == 0):.1%}")
    for seed, name in enumerate(NETWORKS):
        if not recipe.model(name).exists():
            torch.manual_seed(seed)
            model = getattr(networks, name)()
            train(model, training)
            recipe.export(f"networks.py:{name}", name, f"Nx{networks.FEATURES}", model.state_dict())
        classes = predict(recipe.model(name), held_out[:, 1:]).argmax(axis=1)
        print(f"  {name:13}  {np.mean(classes == labels):.1%}")
    with (recipe.data / "features.csv").open(encoding="utf-8", newline="") as file:
        manifest = [row["feature"] for row in csv.DictReader(file) if row["manifest"] == "1"]
    (recipe.out / "classes.txt").write_text("benign\nmalicious\n")
    recipe.write_config({"manifest": manifest})


if __name__ == "__main__":
    main(__file__, prepare, needs=["drebin215.csv.gz", "features.csv"])
