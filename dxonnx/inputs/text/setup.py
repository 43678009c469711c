"""A text model has one convention, which is its tokenizer."""

from dxonnx.core.config.toml_text import assignments, comment
from dxonnx.inputs.base.setup import Convention, InputSetup
from dxonnx.inputs.text.pooling import pooling_of, token_vectors
from dxonnx.inputs.text.space import TextSpace
from dxonnx.model.model import Model
from dxonnx.model.text_files import tokenizer_path
from dxonnx.portable.arrays import Array, Json
from dxonnx.portable.encoders.strings import Strings


class TextSetup(InputSetup[TextSpace]):
    preamble = "Each model reads the texts in its own way."

    def conventions(self, model: Model, seeds: Array) -> list[Convention]:
        if isinstance(model.encoder, Strings):
            return [Convention("the texts as they are")]
        return [Convention(f"its tokenizer, up to {model.encoder.steps['max_length']:,} tokens")]

    def entry_keys(self, model: Model) -> Json:
        if isinstance(model.encoder, Strings):
            return {}
        keys: Json = {"tokenizer": tokenizer_path(model.config)}
        if (tokens := token_vectors(model)) is not None:
            keys["pooling"] = pooling_of(tokens, model)
        return keys

    def sections(self) -> list[str]:
        lines = ["[search]", *assignments({"constraints": self.space.default_constraints})]
        return [
            *comment("The changes to try. Each takes `max`, the number of edits to one text."),
            *(f"# {line}" for line in lines),
        ]
