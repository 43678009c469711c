import numpy as np
import onnxruntime

from tests.kinds.boxes.builders import SCENES, detector, scene
from tests.loading import ensemble_of


def test_a_detector_that_is_fed_anew_keeps_its_session(tmp_path, monkeypatch):
    path, opened = detector(tmp_path, "yolox"), []

    class Counted(onnxruntime.InferenceSession):
        def __init__(self, model, *arguments, **keywords):
            super().__init__(model, *arguments, **keywords)
            opened.append(model)

    monkeypatch.setattr(onnxruntime, "InferenceSession", Counted)
    (model,) = ensemble_of([path], np.stack([scene(*squares) for squares in SCENES])).models
    assert model.feeding_note
    assert opened.count(path.read_bytes()) == 1
