"""The record of sound."""

from dxonnx.bindings.encoders.sound import Sound
from dxonnx.inputs.audio.constraints import Filter, Gain, Shift, Snr, tone
from dxonnx.inputs.audio.encoding import for_sound
from dxonnx.inputs.audio.everyday import sound_changes, sound_distortion, sound_slicer
from dxonnx.inputs.audio.setup import AudioSetup
from dxonnx.inputs.audio.source import sound_seeds
from dxonnx.inputs.audio.space import AudioDomain, AudioSpace
from dxonnx.inputs.audio.view import AudioView
from dxonnx.inputs.base.kind import InputKind
from dxonnx.inputs.constraints.linf import Linf

AUDIO = InputKind(
    AudioSpace,
    [Sound],
    for_sound,
    {"snr": Snr, "gain": Gain, "shift": Shift, "filter": Filter, "linf": Linf},
    read=sound_seeds,
    domain=AudioDomain,
    block=tone,
    everyday=sound_changes,
    slicer=sound_slicer,
    distortion=sound_distortion,
    setup=AudioSetup,
    view=AudioView,
)
