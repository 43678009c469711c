"""The search for a trigger: one patch that gives many seeds the same class in one model alone."""

from dxonnx.tools.backdoor.triggers.patches import Patches, TriggerState, is_large
from dxonnx.tools.backdoor.triggers.stages import FINALISTS, SHORTLIST, find_patches

__all__ = ["FINALISTS", "SHORTLIST", "Patches", "TriggerState", "find_patches", "is_large"]
