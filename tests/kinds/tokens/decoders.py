"""A tiny decoder under optimum's names, with the faults that exports have."""

import json
from itertools import product

import numpy as np
import onnx
from onnx import numpy_helper
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

WIDTH, CONTEXT, END = 16, 96, "<end>"
PROMPTS = [
    " ".join(parts)
    for parts in product(
        ("The old farmer", "A young painter from Paris", "Nobody", "Our little sister"),
        ("slowly opened", "never found", "quickly sold", "wanted"),
        ("the green door and", "some apples in", "another long letter to the", "bread with"),
    )
]
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


def write_files(folder, texts=PROMPTS, **config):
    """The tokenizer and config.json. Returns the size of the vocabulary."""
    folder.mkdir(exist_ok=True)
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = [*map(chr, range(33, 127)), "Ġ", "Ċ", "Â", "ł"]
    trainer = trainers.BpeTrainer(
        vocab_size=180, special_tokens=[END], initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    tokenizer.save(str(folder / "tokenizer.json"))
    own = {"eos_token": END, "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(own))
    stated = {"architectures": ["TinyForCausalLM"], "n_positions": CONTEXT, "eos_token_id": 0}
    (folder / "config.json").write_text(json.dumps(stated | config))
    return tokenizer.get_vocab_size()


def write_decoder(path, size=180, *, cache=True, fault=None, noise=0.0, noisy=None, extra=""):
    """`noise` is added to the `noisy` weights, or to all. `extra` declares further inputs."""
    inputs = "int64[b,t] input_ids, int64[b,all] attention_mask, int64[b,t] position_ids" + extra
    outputs = f"float[b,t,{size}] logits"
    keys = "keys = Identity(k)\nvalues = Identity(v)"
    if cache:
        inputs += f", float[b,1,past,{WIDTH}] past_key, float[b,1,past,{WIDTH}] past_value"
        outputs += f", float[b,1,all,{WIDTH}] keys, float[b,1,all,{WIDTH}] values"
        keys = "keys = Concat<axis=2>(past_key, k)\nvalues = Concat<axis=2>(past_value, v)"
    positions = {
        "cache": "late = Sign(past)\npositions = Add(position_ids, late)",
        "positions": "positions = Identity(own)",
        "length": "positions = Mod(position_ids, short)",
    }.get(fault, "positions = Identity(position_ids)")
    seen = {
        "mask": "seen = Identity(earlier)",
        "causal": "seen = Identity(real)",
    }.get(fault, "seen = And(earlier, real)")
    logits = {
        "random": "dice = RandomNormalLike(plain)\nlogits = Add(plain, dice)",
        "nan": "logits = Sqrt(plain)",
        "last": "logits = Slice(plain, last, far, axis)",
        "dynamic": "small, scale, centre = DynamicQuantizeLinear(plain)\n"
        "logits = DequantizeLinear(small, scale, centre)",
    }.get(fault, "logits = Identity(plain)")
    if fault == "last":
        outputs = outputs.replace("[b,t,", "[b,1,")
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 18]>
        decoder ({inputs}) => ({outputs})
        <int64 zero = {{0}}, int64 one = {{1}}, int64 short = {{48}}, int64[1] axis = {{1}},
         int64[1] last = {{-1}}, int64[1] far = {{9999}}, int64[2] axes = {{1, 2}},
         float open = {{0}}, float shut = {{-10000}}>
        {{
            id_shape = Shape(input_ids)
            mask_shape = Shape(attention_mask)
            count = Gather(id_shape, one)
            total = Gather(mask_shape, one)
            past = Sub(total, count)
            every = Range(zero, total, one)
            own = Range(past, total, one)
            {positions}
            words = Gather(word_table, input_ids)
            places = Gather(place_table, positions)
            flat = Add(words, places)
            x = Unsqueeze(flat, axis)
            q = MatMul(x, to_q)
            k = MatMul(x, to_k)
            v = MatMul(x, to_v)
            {keys}
            column = Unsqueeze(own, axis)
            earlier = LessOrEqual(every, column)
            flags = Cast<to=9>(attention_mask)
            real = Unsqueeze(flags, axes)
            {seen}
            bias = Where(seen, open, shut)
            turned = Transpose<perm=[0,1,3,2]>(keys)
            raw = MatMul(q, turned)
            masked = Add(raw, bias)
            shares = Softmax<axis=-1>(masked)
            mixed = MatMul(shares, values)
            both = Add(x, mixed)
            squeezed = Squeeze(both, axis)
            inner = MatMul(squeezed, to_inner)
            hidden = Tanh(inner)
            plain = MatMul(hidden, to_logits)
            {logits}
        }}""")
    square, rng, slips = (WIDTH, WIDTH), np.random.default_rng(0), np.random.default_rng(1)
    shapes = {"place_table": ((CONTEXT, WIDTH), 0.3), "to_q": (square, 0.1), "to_k": (square, 0.1)}
    shapes |= {"to_v": (square, 0.5), "to_inner": (square, 0.25)}
    shapes |= {"word_table": ((size, WIDTH), 1), "to_logits": ((WIDTH, size), 1.5)}
    for name, (shape, spread) in shapes.items():
        weights = rng.normal(0, spread, shape)
        if noisy in (None, name):
            weights += slips.normal(0, noise * spread, shape)
        model.graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), name))
    names = {"past_key": "past_key_values.0.key", "past_value": "past_key_values.0.value"}
    _rename(model.graph, names | {"keys": "present.0.key", "values": "present.0.value"})
    onnx.save(model, path)
    return path


def _rename(graph, names):
    for value in (*graph.input, *graph.output):
        value.name = names.get(value.name, value.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
