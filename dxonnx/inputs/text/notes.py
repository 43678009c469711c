"""What the user should know of how seeds reach a model that takes token ids."""

from collections.abc import Sequence

from dxonnx.bindings.encoders.tokenizer import Tokenizer
from dxonnx.core.words import counted
from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.text.constraints.typo import typo_sites
from dxonnx.inputs.text.pairs import sign_of_pairs
from dxonnx.inputs.text.space import TextSpace
from dxonnx.model.model import Model
from dxonnx.model.text_files import takes_text

_SAMPLE, _OPENING = 200, 400  # the texts that are looked at, and the characters of each


def text_notes(models: Sequence[Model], seeds: Seeds, window: range) -> list[str]:
    if not isinstance(seeds.space, TextSpace):
        return list(filter(None, map(_token_id_note, models)))
    first, notes = window[:_SAMPLE], []
    texts = seeds.read(first.start, first.stop).values[:, 0].tolist()
    which = "the first" if len(first) < len(window) else "the"
    of_them = f"of {which} {counted(len(texts), 'text')}"
    for model in models:
        encoder = model.encoder
        if sign := lacks_pairs(model):
            notes.append(
                f"{model.name} {sign}, so it was trained on pairs of texts. It is fed single "
                "texts here, which say little about its real use: give seeds in two columns."
            )
        if isinstance(encoder, Tokenizer) and (cut := sum(map(encoder.is_cut, texts))):
            most = encoder.steps["max_length"]
            notes.append(f"{model.name} reads {most:,} tokens at most, which cuts {cut} {of_them}.")
    if fixed := sum(not typo_sites(text[:_OPENING]) for text in texts):
        notes.append(
            f"No word can take a typo in {fixed} {of_them}. Numbers, negations, words of under "
            "three letters and scripts without spaces, except Chinese, are left alone."
        )
    return notes


def lacks_pairs(model: Model) -> str | None:
    """What shows that it reads pairs, if it is fed single texts."""
    if not isinstance(model.space, TextSpace) or model.space.is_paired:
        return None
    if "start_logits" in (port.name for port in model.file.outputs):
        return "answers questions"
    return sign_of_pairs(model.config)


def _token_id_note(model: Model) -> str | None:
    """A search would take token ids for measurements."""
    spec = model.network.interface.inputs[0]
    if not takes_text(model.config, spec) and not _is_looked_up(model, spec.name):
        return None
    return (
        f"{model.name} takes token ids in {spec.name!r}, but these seeds are numbers, so a change "
        "turns a token into an unrelated one and findings say little. Give sentences as seeds, "
        "with the model's tokenizer.json beside it or named as `tokenizer` in its [[models]] entry."
    )


def _is_looked_up(model: Model, name: str) -> bool:
    """Whether an input with several values picks the rows of a table of embeddings."""
    probe = model.network.probes[0].get(name)
    is_row = probe is not None and probe.ndim == 2 and probe.size > 1
    return is_row and model.network.looks_up(name)
