"""Complete the features that an entry names with the defaults of their library."""

import math

from dxonnx.core.config.schema import SoundFeatures
from dxonnx.portable.arrays import Json

_DECIBELS = 10 / math.log(10)
_PLAIN: Json = {
    "window": "hann",
    "center": None,
    "drops_last": False,
    "gain": 1,
    "preemphasis": 0,
    "power": 2,
    "f_min": 0,
    "mel_scale": "htk",
    "equal_areas": False,
    "straight_in_mels": False,
    "log_offset": 0,
    "floor": 1e-10,
    "log_factor": 1,
    "log_range": None,
    "log_shift": 0,
    "n_mfcc": None,
    "orthonormal": True,
}
_SLANEY: Json = {"mel_scale": "slaney", "equal_areas": True}
_KALDI: Json = {
    "window": "povey",
    "gain": 2**15,
    "preemphasis": 0.97,
    "n_mels": 23,
    "f_min": 20,
    "straight_in_mels": True,
    "floor": 2.0**-23,
}
_LIBRARIES: dict[str, Json] = {
    "librosa": _SLANEY
    | {"n_fft": 2048, "hop_length": 512, "n_mels": 128, "center": "zeros"}
    | {"log_factor": _DECIBELS, "log_range": 80},
    "torchaudio": {"n_fft": 400, "n_mels": 128, "center": "reflect", "log_factor": _DECIBELS},
    "kaldi": _KALDI,
    "ast": _KALDI | {"window": "hanning", "gain": 1, "n_mels": 128},
    "whisper": _SLANEY
    | {"n_fft": 400, "hop_length": 160, "n_mels": 80, "center": "reflect", "drops_last": True}
    | {"f_max": 8000, "log_factor": _DECIBELS / 40, "log_range": 2, "log_shift": 1},
    "tensorflow": {"n_mels": 20, "f_min": 125, "f_max": 3800, "power": 1, "log_offset": 1e-6}
    | {"straight_in_mels": True, "orthonormal": False},
}


def feature_steps(given: SoundFeatures, rate: int) -> Json:
    """Raises ValueError, with the cause, for values that do not fit each other."""
    own = given.model_dump(exclude={"library", "top_db"}, exclude_none=True)
    steps: Json = _PLAIN | {"f_max": rate / 2} | _LIBRARIES[given.library] | own
    if "n_fft" in _LIBRARIES[given.library]:
        steps.setdefault("win_length", steps["n_fft"])
    else:  # these count in frames of 25 ms, every 10 ms
        steps.setdefault("win_length", int(0.025 * rate))
        steps.setdefault("hop_length", int(0.01 * rate))
        steps.setdefault("n_fft", 1 << (steps["win_length"] - 1).bit_length())
    steps.setdefault("hop_length", max(steps["win_length"] // 2, 1))
    if given.log_offset is not None:
        steps |= {"log_factor": 1, "log_range": None, "floor": 1e-30}
    elif given.library == "torchaudio" and given.n_mfcc:
        steps["log_range"] = 80
    if given.top_db is not None:
        steps["log_range"] = given.top_db * steps["log_factor"] / _DECIBELS
    if steps["win_length"] > steps["n_fft"]:
        raise ValueError("win_length is more than n_fft")
    if not steps["f_min"] < steps["f_max"]:
        raise ValueError("f_min is not under f_max")
    if (steps["n_mfcc"] or 0) > steps["n_mels"]:
        raise ValueError("n_mfcc is more than n_mels")
    return steps
