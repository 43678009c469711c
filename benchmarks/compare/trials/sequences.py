"""Models of sequences: a small transformer for text, and a recurrent net that takes a stream."""

import string
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from benchmarks.compare.trials.family import CALIBRATION, Family, array_seeds
from benchmarks.compare.trials.graphs import Source, dense, exchanged, with_fixed, without_output

_TEXTS, _WIDTH, _POSITIONS = 80, 32, 512
_VOCABULARY = """the film story music acting ending plot was is seems rather very never quite great
lovely charming clever dull boring awful clumsy and but with little plenty humour heart"""
_WORDS = _VOCABULARY.split()
_ENCODER = """
    length = Shape<start=1>(input_ids) places = Slice(positions, zero, length, zero)
    words = Gather(table, input_ids) x = Add(words, places)
    mask = Cast<to=1>(attention_mask) blocked = Sub(mask, one) penalty = Mul(blocked, large)
    bias = Unsqueeze(penalty, second) q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv)
    kt = Transpose<perm=[0, 2, 1]>(k) alike = Einsum<equation="bij,bjk->bik">(q, kt)
    masked = Add(alike, bias) attention = Softmax(masked)
    mixed = Einsum<equation="bij,bjk->bik">(attention, v) added = Add(x, mixed)
    hidden = LayerNormalization(added, gain)
    weight = Unsqueeze(mask, last) kept = Mul(hidden, weight)
    total = ReduceSum<keepdims=0>(kept, second) count = ReduceSum(mask, second)
    pooled = Div(total, count)"""
_FRAMES, _FRAME, _STATE = 120, 16, 24


def text_classes(rng: Generator, folder: Path) -> Family:
    net, family = _text(rng, folder, "float[N, 2] logits", "logits = MatMul(pooled, head)", 2)
    bad = {
        "attention ignores the mask": net.but("Add(alike, bias)", "Identity(alike)"),
        "mask inverted": net.but("Sub(mask, one)", "Neg(mask)", large=3.0),
        "positions start at 2": net.but(
            "Slice(positions, zero, length, zero)",
            "Slice(positions, two, end, zero) end = Add(length, two)",
            two=[2],
        ),
        "cut at the traced length": net.but(
            "mask = Cast<to=1>(attention_mask)",
            """given = Cast<to=1>(attention_mask) early = Slice(traced, zero, length, zero)
            mask = Mul(given, early)""",
            traced=np.float32(np.arange(_POSITIONS) < 8),
        ),
    }
    return replace(family, bad=bad, faithful={"batch fixed": with_fixed(net.model(), N=1)})


def text_embeddings(rng: Generator, folder: Path) -> Family:
    steps = "e = MatMul(pooled, head) n = ReduceL2<axes=[1]>(e) sentence_embedding = Div(e, n)"
    net, family = _text(rng, folder, f"float[N, {_WIDTH}] sentence_embedding", steps, _WIDTH)
    bad = {
        "padding is averaged in": net.but("Mul(hidden, weight)", "Identity(hidden)"),
        "first token for the mean": net.but(
            "Div(total, count)", "Gather<axis=1>(hidden, first)", first=0
        ),
        "no longer normalised": net.but("Div(e, n)", "Identity(e)"),
    }
    return replace(family, bad=bad)


def stream(rng: Generator, folder: Path) -> Family:
    """An LSTM's step, whose caller hands the state back with each frame, as a voice detector's."""
    state = f"float[N, {_STATE}]"
    net = Source(
        f"""g (float[N, {_FRAME}] frame, {state} h, {state} c)
            => (float[N, 2] speech, {state} hn, {state} cn) {{
            seen = MatMul(frame, wx) recalled = MatMul(h, wh) z = Add(seen, recalled)
            i, f, o, g = Split<axis=1>(z) write = Sigmoid(i) lifted = Add(f, one)
            keep = Sigmoid(lifted) show = Sigmoid(o) news = Tanh(g)
            old = Mul(keep, c) fresh = Mul(write, news) cell = Add(old, fresh)
            squashed = Tanh(cell) hidden = Mul(show, squashed) logits = MatMul(hidden, head)
            speech = Softmax(logits) hn = Identity(hidden) cn = Identity(cell) }}""",
        wx=dense(rng, _FRAME, 4 * _STATE),
        wh=dense(rng, _STATE, 4 * _STATE),
        head=10 * dense(rng, _STATE, 2),
        one=1.0,
    )
    bad = {
        "state is not updated": net.but("cn = Identity(cell)", "cn = Identity(c)"),
        "traced with a state of zeros": net.but("Mul(keep, c)", "Mul(c, zero)", zero=0.0),
        "forget gate's bias lost": net.model(one=-1.0),
        "recurrent weights lost": net.model(wh=np.zeros((_STATE, 4 * _STATE))),
        "states exchanged": exchanged(net.model(), "hn", "cn"),
        "a state lost": without_output(net.model(), "cn"),
    }
    frames = np.float32(rng.normal(size=(_FRAMES + CALIBRATION, _FRAME)))
    states = np.float32(rng.uniform(-0.8, 0.8, (CALIBRATION, 1, _STATE)))
    spare = zip(frames[_FRAMES:], states, strict=True)
    return Family(
        net.model(),
        array_seeds(folder, frames[:_FRAMES]),
        bad,
        calibration=[{"frame": frame[None], "h": h, "c": 2 * h} for frame, h in spare],
        entry={"input": "frame", "fixed_inputs": {"h": 0, "c": 0}},
    )


def _text(
    rng: Generator, folder: Path, output: str, steps: str, width: int
) -> tuple[Source, Family]:
    tokenizer = _tokenizer()
    tokenizer.save(str(folder / "tokenizer.json"))
    texts = [" ".join(rng.choice(_WORDS, rng.integers(4, 20))) for _ in range(_TEXTS + CALIBRATION)]
    (folder / "texts.txt").write_text("\n".join(texts[:_TEXTS]) + "\n", encoding="utf-8")
    weights: dict[str, Any] = {
        "table": rng.normal(size=(tokenizer.get_vocab_size(), _WIDTH)),
        "positions": rng.normal(size=(_POSITIONS, _WIDTH)),
        "wq": dense(rng, _WIDTH, _WIDTH) / 4,
        "wk": dense(rng, _WIDTH, _WIDTH),
        "wv": 2 * dense(rng, _WIDTH, _WIDTH),
        "head": 6 * dense(rng, _WIDTH, width),
        "gain": np.ones(_WIDTH),
    }
    constants = {"zero": [0], "second": [1], "last": [2], "one": 1.0, "large": 1e4}
    inputs = "int64[N, L] input_ids, int64[N, L] attention_mask"
    net = Source(f"g ({inputs}) => ({output}) {{ {_ENCODER} {steps} }}", **weights, **constants)
    ids = [np.array([tokenizer.encode(text).ids]) for text in texts[_TEXTS:]]
    spare = [{"input_ids": each, "attention_mask": np.ones_like(each)} for each in ids]
    return net, Family(net.model(), {"path": str(folder / "texts.txt")}, calibration=spare)


def _tokenizer() -> Tokenizer:
    letters = [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *_WORDS, *letters, *".,!'"]
    vocabulary = {token: at for at, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer
