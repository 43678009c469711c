"""The record of texts."""

from dxonnx.bindings.encoders.prompts import Prompts
from dxonnx.bindings.encoders.tokenizer import Tokenizer
from dxonnx.inputs.base.kind import InputKind
from dxonnx.inputs.text.constraints.style import Style
from dxonnx.inputs.text.constraints.typo import Typo
from dxonnx.inputs.text.everyday import text_changes, text_slicer
from dxonnx.inputs.text.setup import TextSetup
from dxonnx.inputs.text.source import text_seeds
from dxonnx.inputs.text.space import TextSpace
from dxonnx.inputs.text.strings import text_encoder
from dxonnx.inputs.text.view import TextView
from dxonnx.portable.encoders.strings import Strings

TEXT = InputKind(
    TextSpace,
    [Tokenizer, Prompts, Strings],
    text_encoder,
    {"typo": Typo, "style": Style},
    read=text_seeds,
    everyday=text_changes,
    slicer=text_slicer,
    setup=TextSetup,
    view=TextView,
)
