"""A transcript's `lead`, which is the gap between two scores of one frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from dxonnx.backends.base import NoGradientError
from dxonnx.backends.gradients.links.base import Known, Link, Seen
from dxonnx.portable.decoders.transcript import Transcript


@dataclass(frozen=True)
class TranscriptLink(Link):
    decoder: Transcript
    is_batch_first: bool

    @classmethod
    def wanted(cls, decoder: Transcript, facts: Known) -> list[str]:
        return decoder.outputs

    @classmethod
    def find(cls, decoder: Transcript, facts: Known, seen: Seen, inputs_per_run: int) -> Self:
        first = seen[decoder.output][0]
        if first.dtype.kind != "f":
            raise NoGradientError("its scores are whole numbers")
        return cls(decoder, -first.ndim not in decoder.axes)

    @property
    def tensors(self) -> list[str]:
        return self.decoder.outputs

    @property
    def batch_first(self) -> bool:
        return self.is_batch_first

    def __call__(self, tensors: Sequence[torch.Tensor], count: int) -> dict[str, torch.Tensor]:
        scores = self._by_clip(tensors[0], count)
        logits = scores.clamp_min(1e-35).log() if self.decoder.is_probability else scores
        read = [self.decoder.read(each) for each in logits.detach().float().cpu().numpy()]
        rows = torch.from_numpy(np.stack([row for row, _ in read])).to(logits.device)
        frames, best, second = torch.tensor([place for _, place in read]).T
        gaps = logits[range(count), frames, best] - logits[range(count), frames, second]
        lead = rows[:, 0] + gaps - gaps.detach()
        return {"lead": lead, "doubt": rows[:, 1], "text": rows[:, 2:].nan_to_num(0)}

    def rows(self, tensors: Sequence[torch.Tensor], count: int) -> torch.Tensor:
        """Clips differ in their number of frames, so each token's mean and highest score."""
        scores = self._by_clip(tensors[0], count)
        return torch.cat([scores.mean(1), scores.amax(1)], 1)

    def _by_clip(self, tensor: torch.Tensor, count: int) -> torch.Tensor:
        scores = tensor.movedim(self.decoder.axes, (-2, -1))
        return scores.reshape(count, -1, *scores.shape[-2:])[:, 0]
