"""Call the untouched files as their users will: in a batch, at another size, padded, twice, and
with their state fed back. The reference, called in the same way, is the yardstick."""

from dxonnx.audit.compare.calls.schedule import Calls
from dxonnx.audit.compare.calls.trial import Called, Subject

__all__ = ["Called", "Calls", "Subject"]
