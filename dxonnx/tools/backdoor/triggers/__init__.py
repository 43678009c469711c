"""The search for a trigger: one patch that gives many seeds the same class in one model alone."""

from dxonnx.tools.backdoor.triggers.patches import Patches, TriggerState
from dxonnx.tools.backdoor.triggers.stages import SHORTLIST, find_patches

__all__ = ["SHORTLIST", "Patches", "TriggerState", "find_patches"]
