"""Where two models of one architecture part ways, layer by layer."""

from dxonnx.findings import Panel, RunFolder
from dxonnx.findings.manifest import Parting


def compare_layers(folder: RunFolder, panel: Panel) -> list[Parting]:
    return []
