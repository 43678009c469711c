"""Train three steering networks on the start of one drive, and keep its end as seeds."""

import sys
import zipfile
from pathlib import Path

import networks
import numpy as np
import torch
from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from recipe import Recipe, main, predict

NETWORKS = ("dave_orig", "dave_norminit", "dave_dropout")
HELD_OUT_SHARE = 0.3  # the last fifth alone is a straight road, which would test nothing
GAP = 30  # frames left out before the held-out stretch, since neighbours are near copies
EPOCHS = 20
BATCH = 32
MAX_SHIFT = 12
RADIANS_PER_PIXEL = 0.012


def read_drive(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The frames (uint8, N×100×100×3) and their angles, in time order."""
    fields = [("frame", np.int64), ("angle", np.float32)]
    table = np.sort(np.loadtxt(folder / "angles.csv", fields, delimiter=",", skiprows=1))
    with zipfile.ZipFile(folder / "frames_100x100.zip") as archive:
        frames = [Image.open(archive.open(f"{each}.jpg")).convert("RGB") for each in table["frame"]]
    return np.stack(frames), table["angle"].copy()


def preprocess(pixels: torch.Tensor) -> torch.Tensor:
    return (pixels.permute(0, 3, 1, 2) / 255 - 0.5) / 0.5


def augment(frames: torch.Tensor, angles: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Mirror, shift and relight, so that the networks learn the road and not the scenery."""
    count, height, width, _ = frames.shape
    side = torch.randint(2, (count,)) * 2 - 1
    shift = torch.randint(-MAX_SHIFT, MAX_SHIFT + 1, (count,))
    rise = torch.randint(-4, 5, (count,))
    columns = (torch.arange(width) - shift[:, None]).clamp(0, width - 1)
    columns = torch.where(side[:, None] < 0, columns.flip(1), columns)
    rows = (torch.arange(height) - rise[:, None]).clamp(0, height - 1)
    moved = torch.stack([frames[i][rows[i]][:, columns[i]] for i in range(count)])
    gain = torch.exp(0.4 * torch.randn(count, 1, 1, 1) + 0.1 * torch.randn(count, 1, 1, 3))
    # Angles are positive to the left, and a road that has moved right asks for a turn right.
    return (moved * gain).clamp_(max=255), (angles - RADIANS_PER_PIXEL * shift) * side


def train(model: torch.nn.Module, frames: torch.Tensor, angles: torch.Tensor) -> None:
    model.to(memory_format=torch.channels_last)
    steps = len(frames) // BATCH
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps=EPOCHS * steps)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(frames))[: steps * BATCH].view(steps, BATCH):
            pixels, targets = augment(frames[rows], angles[rows])
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(preprocess(pixels))[:, 0], targets).backward()
            optimizer.step()
            schedule.step()


def prepare(recipe: Recipe) -> None:
    frames, angles = read_drive(recipe.data)
    start = round(len(frames) * (1 - HELD_OUT_SHARE))
    training = torch.from_numpy(frames[: start - GAP]), torch.from_numpy(angles[: start - GAP])
    frames, angles = frames[start:], angles[start:]
    if not (recipe.out / "seeds.npz").exists():
        np.savez(recipe.out / "seeds.npz", images=frames, labels=angles)
    print(f"Root mean squared error in radians on the last {len(frames)} frames:")
    print(f"  predicting zero  {np.sqrt(np.mean(angles**2)):.3f}")
    for seed, name in enumerate(NETWORKS):
        if not recipe.model(name).exists():
            torch.manual_seed(seed)
            model = getattr(networks, name)()
            train(model, *training)
            recipe.export(f"networks.py:{name}", name, "Nx3x100x100", model.state_dict())
        steering = predict(recipe.model(name), preprocess(torch.from_numpy(frames)).numpy())
        print(f"  {name:15}  {np.sqrt(np.mean((steering[:, 0] - angles) ** 2)):.3f}")
    recipe.write_config()


if __name__ == "__main__":
    main(__file__, prepare, needs=["angles.csv", "frames_100x100.zip"])
