"""x"""

from typing import TYPE_CHECKING, Any

from dxonnx.kinds.base.target import Target
from dxonnx.kinds.classes.target import ClassTarget
from dxonnx.kinds.values.target import ValueTarget
from dxonnx.portable.oracles.argmax import Argmax
from dxonnx.portable.oracles.distance import Distance

if TYPE_CHECKING:
    pass


# By oracle, with its subclasses. Other kinds of answer are refused.
TARGETS: dict[type, type[Target[Any]]] = {
    Argmax: ClassTarget,
    Distance: ValueTarget,
}
