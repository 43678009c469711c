"""Models of the Hugging Face hub as ONNX, each in a folder with its tokenizer and configs.

Each is downloaded and exported once, and kept.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.measuring import models_folder

REPOSITORIES = {  # with the transformers class that loads each
    "text": (
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "SequenceClassification",
    ),
    "embeddings": ("sentence-transformers/all-MiniLM-L6-v2", "TextEncoding"),
    "reranker": ("cross-encoder/ms-marco-MiniLM-L6-v2", "SequenceClassification"),
    "tagger": ("dslim/bert-base-NER", "TokenClassification"),
    "generator": ("distilbert/distilgpt2", "CausalLM"),
    "transcriber": ("facebook/wav2vec2-base-960h", "CTC"),
}
_PARTS = ("key", "value")  # of each layer's cache


def exported(name: str) -> Path:
    folder = models_folder() / name
    if (path := folder / "model.onnx").exists():
        return path
    import transformers

    repository, task = REPOSITORIES[name]
    loader = getattr(transformers, f"AutoModelFor{task}")
    model = loader.from_pretrained(repository, attn_implementation="eager").eval()
    processor = transformers.AutoProcessor.from_pretrained(repository)
    for part in (model.config, processor):
        part.save_pretrained(folder)
    export = {"CausalLM": _export_generator, "CTC": _export_transcriber}.get(task, _export_encoder)
    export(model, processor, partial := folder / "partial.onnx")
    return partial.rename(path)


def int8_copy(name: str) -> Path:
    from benchmarks.copies import quantise_dynamically

    source = exported(name)
    if not (path := source.with_name("int8.onnx")).exists():
        quantise_dynamically(source, partial := source.with_name("partial.onnx"))
        partial.rename(path)
    return path


def _export_encoder(model: Any, tokenizer: Any, out: Path) -> None:
    example = tokenizer(["a short text", "one that is longer"], padding=True, return_tensors="pt")
    name, output = next(iter(model(**example).items()))
    axes = {key: {0: "batch", 1: "length"} for key in example}
    own = {0: "batch", 1: "length"} if output.ndim == 3 else {0: "batch"}
    _export(model, lambda fed: model(**fed)[0], dict(example), axes | {name: own}, out)


def _export_transcriber(model: Any, processor: Any, out: Path) -> None:
    import torch

    processor.feature_extractor.save_pretrained(out.parent)
    axes = {"input_values": {0: "batch", 1: "samples"}, "logits": {0: "batch", 1: "frames"}}
    _export(model, lambda fed: model(**fed)[0], {"input_values": torch.zeros(1, 8000)}, axes, out)


def _export_generator(model: Any, _: Any, out: Path) -> None:
    """With a cache, under optimum's names."""
    import torch
    from transformers import DynamicCache

    layers, heads = range(model.config.n_layer), model.config.n_head
    slots = [f"{layer}.{part}" for layer in layers for part in _PARTS]

    def step(fed: dict[str, Any]) -> tuple[Any, ...]:
        cache = DynamicCache()
        for layer in layers:
            cache.update(*(fed.pop(f"past_key_values.{layer}.{part}") for part in _PARTS), layer)
        logits = model(**fed, past_key_values=cache).logits
        return logits, *(part for each in cache.layers for part in (each.keys, each.values))

    example = {
        "input_ids": torch.full((2, 3), 50),
        "attention_mask": torch.ones(2, 5, dtype=torch.long),
        "position_ids": torch.arange(2, 5).expand(2, 3),
    }
    axes = {key: {0: "batch", 1: "length"} for key in (*example, "logits")}
    axes["attention_mask"] = {0: "batch", 1: "total"}
    for slot in slots:
        example[f"past_key_values.{slot}"] = torch.zeros(2, heads, 2, model.config.n_embd // heads)
        axes[f"past_key_values.{slot}"] = {0: "batch", 2: "past"}
        axes[f"present.{slot}"] = {0: "batch", 2: "total"}
    _export(model, step, example, axes, out)


def _export(
    model: Any,
    call: Callable[[dict[str, Any]], Any],
    example: dict[str, Any],
    axes: dict[str, dict[int, str]],
    out: Path,
) -> None:
    """`axes` names the open axes of every input, and of every output in its order."""
    import torch

    class Positional(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *inputs: torch.Tensor) -> Any:
            return call(dict(zip(example, inputs, strict=True)))

    torch.onnx.export(
        Positional().eval(),
        tuple(example.values()),
        out,
        input_names=list(example),
        output_names=[name for name in axes if name not in example],
        dynamic_axes=axes,
        dynamo=False,
    )
