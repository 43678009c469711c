"""Changes to a text that leave its meaning alone."""

from dxonnx.constraints.text.base import Edits, Site, TextConstraint, edited
from dxonnx.constraints.text.style import Style
from dxonnx.constraints.text.typo import Typo

__all__ = ["Edits", "Site", "Style", "TextConstraint", "Typo", "edited"]
