"""Other ways to find disagreements. What they propose is confirmed as ours is, but not stored."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from dxonnx.audit.plan import Plan
from dxonnx.core.records.findings import Result
from dxonnx.inputs.constraints.transform import Transform
from dxonnx.model.head import Head
from dxonnx.portable.arrays import Array
from dxonnx.setup.subjects import batches
from dxonnx.store.confirm import Seed, confirm

_BATCH_VALUES = 2**17  # 167 digits, which is about the fastest for Foolbox
_APGD_STEPS = 100

_Attack = Callable[["_Logits", torch.Tensor, torch.Tensor, float], Array]


def _agreed(plan: Plan) -> Iterator[list[Seed]]:
    subjects, (ensemble,) = plan.subjects, plan.searcher.ensembles
    for batch in batches(subjects.seeds, subjects.window, subjects.shard_size):
        answers = ensemble.answers(batch.values)
        rows = np.flatnonzero(~ensemble.oracle.judge(answers).differ)
        yield [Seed(int(batch.indices[row]), batch.values[row], answers[:, row]) for row in rows]


def _values(seeds: list[Seed]) -> Array:
    return np.stack([seed.value for seed in seeds]).astype(np.float32)


def exhaustive(plan: Plan) -> list[Result]:
    """Every cell of the grid, smallest first, until a seed has its finding."""
    (constraint,), (ensemble,) = plan.searcher.constraints, plan.searcher.ensembles
    assert isinstance(constraint, Transform)
    found = []
    for seeds in _agreed(plan):
        values, waiting = _values(seeds), np.ones(len(seeds), bool)
        for cell in constraint.grid[np.argsort(constraint.sizes(constraint.grid), kind="stable")]:
            rows = np.flatnonzero(waiting)
            points = np.tile(cell, (len(rows), 1, 1))
            split = ensemble.disagree(ensemble.answers(constraint.render(values[rows], points)))
            results = confirm(
                ensemble, constraint, "", [seeds[row] for row in rows[split]], points[split]
            )
            waiting[rows[split]] = [result is None for result in results]
            found += filter(None, results)
    return found


class _Preprocessing(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, pixels: torch.Tensor, head: Head) -> torch.Tensor:
        context.encoder = head.model.encoder
        (tensor,) = head.gradient.inputs(pixels.detach().numpy()).values()
        return tensor

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        (name,) = context.encoder.differentiable
        return torch.tensor(context.encoder.pullback({name: gradient.numpy()})), None


class _Logits(torch.nn.Module):
    """The peers get the same tuned torch views as our search, so only the searches differ."""

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        (name,) = self.head.model.encoder.differentiable
        return self.head.gradient.roles({name: _Preprocessing.apply(pixels, self.head)})["scores"]


def foolbox_pgd(plan: Plan) -> list[Result]:
    """`LinfPGD` with its defaults."""
    with warnings.catch_warnings(action="ignore"):
        import foolbox

    def attack(model: _Logits, pixels: torch.Tensor, classes: torch.Tensor, eps: float) -> Array:
        target = foolbox.PyTorchModel(model.eval(), bounds=(0, 255), device="cpu")
        return foolbox.attacks.LinfPGD()(target, pixels, classes, epsilons=eps)[1].numpy()

    return _each_model_in_turn(plan, attack)


def apgd(plan: Plan) -> list[Result]:
    """Auto-PGD (Croce and Hein, 2020) from torchattacks, with the paper's 100 steps."""
    with warnings.catch_warnings(action="ignore"):
        import torchattacks

    def attack(model: _Logits, pixels: torch.Tensor, classes: torch.Tensor, eps: float) -> Array:
        method = torchattacks.APGD(_FromUnitRange(model).eval(), eps=eps / 255, steps=_APGD_STEPS)
        images = method(pixels.permute(0, 3, 1, 2) / 255, classes)
        return (255 * images.detach()).permute(0, 2, 3, 1).numpy()

    return _each_model_in_turn(plan, attack)


class _FromUnitRange(torch.nn.Module):
    """torchattacks wants values of 0..1, channels first, and a parameter to tell the device."""

    def __init__(self, model: _Logits) -> None:
        super().__init__()
        self.model, self.unused = model, torch.nn.Parameter(torch.zeros(1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.model(255 * images.permute(0, 2, 3, 1))


def _each_model_in_turn(plan: Plan, attack: _Attack) -> list[Result]:
    """Each model is attacked on the seeds that are still without a finding."""
    (constraint,), (ensemble,) = plan.searcher.constraints, plan.searcher.ensembles
    torch.manual_seed(0)
    size = max(4, _BATCH_VALUES // constraint.space.size)
    found: list[Result] = []
    for seeds in _agreed(plan):
        for head in ensemble.heads:
            for start in range(0, len(seeds), size):
                part = seeds[start : start + size]
                classes = torch.tensor([int(seed.answers["scores"][0].argmax()) for seed in part])
                pixels = torch.from_numpy(_values(part))
                inputs = attack(_Logits(head), pixels, classes, constraint.limit)
                found += filter(None, confirm(ensemble, constraint, "", part, inputs))
            done = {result.record.seed for result in found}
            seeds = [seed for seed in seeds if seed.index not in done]
    return found
