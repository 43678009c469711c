"""A tiny tokenizer, and models of token ids whose answers can be worked out by hand."""

import json
import string

import numpy as np
import tokenizers
from tokenizers import models, normalizers, pre_tokenizers, processors

from tests.builders import proto, save, session

GOOD, BAD = ["great", "lovely", "fine", "charming"], ["awful", "dull", "boring"]
OTHERS = ["the", "film", "was", "and", "plot", "not", "it", "is", "very", "story", "music"]
WIDTH = 8
SENTENCES = [
    "The film was great",
    "the plot is lovely and the music is fine",
    "It was dull",
    "the story was very charming, and the plot was not",
    "great music and a lovely story",
    "the film is fine",
]


def save_tokenizer(folder, reverse=False, name="tokenizer.json"):
    """Returns the vocabulary. With `reverse`, the same tokens have other ids."""
    letters = [prefix + each for prefix in ("", "##") for each in string.ascii_lowercase]
    tokens = [*GOOD, *BAD, *OTHERS, *letters, *".,!'"]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *(tokens[::-1] if reverse else tokens)]
    vocabulary = {token: at for at, token in enumerate(tokens)}
    tokenizer = tokenizers.Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.enable_padding(length=64)  # as Xenova's files have it; no graph asks for this
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / name))
    return vocabulary


def embeddings(vocabulary):
    """Each token's vector depends on the token alone. Its first number is its sentiment, and that
    of padding is large, so that padding shows wherever it is counted."""
    table = np.zeros((len(vocabulary), WIDTH), np.float32)
    for token, at in vocabulary.items():
        table[at] = np.random.default_rng(list(token.encode())).normal(size=WIDTH) / 4
        table[at, 0] = 2 * (token in GOOD) - 2 * (token in BAD)
    table[0] = 50
    return table


def _ports(length, batch="N"):
    shape = f"[{batch}, {length or 'L'}]"
    return f"int64{shape} input_ids, int64{shape} attention_mask, int64{shape} token_type_ids"


_HIDDEN = """
    vectors = Gather(table, input_ids)
    kinds = Gather(type_table, token_type_ids)
    summed = Add(vectors, kinds)
    mixed = MatMul(summed, mixer)
"""


def _weights(vocabulary, noise):
    mixer = np.eye(WIDTH) + noise * np.random.default_rng(0).normal(size=(WIDTH, WIDTH))
    types = np.float32([[0] * WIDTH, [9] * WIDTH])
    return {"table": embeddings(vocabulary), "type_table": types, "mixer": np.float32(mixer)}


def classifier(folder, length=None, bias=-1.0, reverse=False, batch="N", slope=1.0):
    """Positive by the sum of `bias` and its words' sentiments, the negative ones times `slope`."""
    vocabulary = save_tokenizer(folder, reverse)
    (folder / "config.json").write_text(json.dumps({"id2label": {"0": "NEG", "1": "POS"}}))
    head = np.zeros((WIDTH, 2), np.float32)
    head[0, 1] = 1
    text = f"""g ({_ports(length, batch)}) => (float[{batch}, 2] logits) {{ {_HIDDEN}
        hidden = LeakyRelu <alpha = {slope}> (mixed)
        mask = Cast <to = 1> (attention_mask)
        column = Unsqueeze(mask, last)
        masked = Mul(hidden, column)
        pooled = ReduceSum <keepdims = 0> (masked, tokens)
        logits = Gemm(pooled, head, bias) }}"""
    weights = {"head": head, "bias": np.float32([0, bias]), "last": [2], "tokens": [1]}
    return save(proto(text, **_weights(vocabulary, 0), **weights), folder)


def encoder(folder, length=None, noise=0.0, name="model.onnx"):
    """A vector per token, in Xenova's layout: the model lies in onnx/, below its tokenizer."""
    vocabulary = save_tokenizer(folder)
    shape = f"[N, {length or 'L'}, {WIDTH}]"
    text = f"""g ({_ports(length)}) => (float{shape} last_hidden_state) {{ {_HIDDEN}
        last_hidden_state = Tanh(mixed) }}"""
    return save(proto(text, **_weights(vocabulary, noise)), folder / "onnx", name)


def save_lines(folder, sentences=SENTENCES):
    (folder / "seeds.txt").write_bytes("".join(f"{each}\n" for each in sentences).encode())
    return folder / "seeds.txt"


def plain_run(model, tokenizer, text):
    """The first output for one text, from the two libraries alone."""
    reader = tokenizers.Tokenizer.from_file(str(tokenizer))
    reader.no_padding()
    ids = np.array([reader.encode(text).ids])
    feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    return session(model).run(None, feeds)[0][0]
