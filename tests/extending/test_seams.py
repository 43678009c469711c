"""What reproduce.py offers to kinds that the worked example does not show."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from dxonnx.portable.arrays import pack
from dxonnx.portable.decoders.classes import Classes
from dxonnx.portable.decoders.values import Values
from dxonnx.portable.encoders.base import Encoder
from dxonnx.portable.oracles.distance import Distance
from dxonnx.portable.reproduce import feeding, main
from dxonnx.portable.reproduce.kinds import Kinds
from dxonnx.portable.specs import Port


def entry(name, shape, kind="int64"):
    sides = tuple(side if isinstance(side, int) else None for side in shape)
    return Port(name, np.dtype(kind), sides, tuple(map(str, shape)))


class Tokens(Encoder):
    def __call__(self, batch):
        return {"ids": batch, "mask": np.ones_like(batch)}


def test_an_encoder_with_several_inputs():
    def fed(*entries):
        runner = SimpleNamespace(inputs=entries)
        tensors, _ = feeding.feeds(runner, Tokens({}), np.array([5, 6]), {"types": 0})
        return {name: tensor.tolist() for name, tensor in tensors.items()}

    mask, types = entry("mask", ["n", "length"]), entry("types", ["n", "length"])
    assert fed(mask, entry("tokens", ["n", "length"]), types) == {
        "tokens": [[5, 6]],
        "mask": [[1, 1]],
        "types": [[0, 0]],
    }
    assert fed(entry("ids", [2, 2])) == {"ids": [[5, 6], [5, 6]]}


def test_a_release_without_its_label_output():
    decoder = Classes("y", "logits", 2, label_output="label", choices=(0, 1))
    runner = SimpleNamespace(
        outputs=[entry("scores", [1, 2])], run=lambda names, fed: [np.array([[3, 4]])]
    )
    assert feeding.answer(runner, {}, 1, [decoder], 0, list)["scores"].tolist() == [[3, 4]]


@dataclass(frozen=True)
class Position(Values):
    def moved(self, answers, motion):
        return pack(values=answers["values"] + motion[:, :, 2])


def test_the_answer_on_the_seed_moves_with_the_input(monkeypatch):
    before, after = pack(values=np.array([[1.0, 1]])), pack(values=np.array([[3.0, 1]]))
    monkeypatch.setattr(main, "read_input", lambda *_: None)
    monkeypatch.setattr(main, "read_seed", lambda *_: None)
    monkeypatch.setattr(main, "run_model", lambda *_: [before, after])
    kinds = Kinds("builtins:dict", {}, {"values": f"{__name__}:Position"}, {}, {})
    oracle = Distance(0.5)
    run = {"space": {}, "heads": [{"decoders": [Position("y", "values", 2).to_json()]}]}
    for rows, differ in ((2, False), (0, True)):
        finding = {"file": "", "predictions": [[3, 1]], "motion": [[1, 0, rows], [0, 1, 0]]}
        on_seed, answers = main.gather(kinds, None, run, finding, ["model"], 0, oracle)
        assert oracle.judge(answers, on_seed).differ.tolist() == [differ]
