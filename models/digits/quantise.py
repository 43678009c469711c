"""Two int8 copies of the TensorFlow example model: a faithful one, and one that is spoiled.

    python quantise.py MNIST_5K_CSV EXAMPLES_FOLDER

The only difference is the calibration data. The spoiled copy sees digits at half their contrast,
so its ranges are too narrow and it clips strong activations.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import digit_data
import numpy as np
from onnxruntime import quantization

CALIBRATION_DIGITS = 500


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds: list[dict[str, np.ndarray]]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def quantise(source: Path, out: Path, inputs: np.ndarray) -> None:
    with tempfile.TemporaryDirectory() as folder:  # the quantiser also writes beside its input
        quantization.quantize_static(
            shutil.copy(source, folder),
            out,
            Calibration([{"image": inputs}]),
            per_channel=True,
            reduce_range=True,  # with 7-bit weights, a CPU without VNNI cannot saturate
            activation_type=quantization.QuantType.QUInt8,
        )


def main(csv_file: str, folder: str) -> None:
    training, _ = digit_data.load(csv_file)
    pixels = training.images[:CALIBRATION_DIGITS, :, :, None].astype(np.float32) / 255
    source = Path(folder, "tensorflow.onnx")
    quantise(source, Path(folder, "int8_faithful.onnx"), pixels)
    quantise(source, Path(folder, "int8_spoiled.onnx"), pixels / 2)


if __name__ == "__main__":
    main(*sys.argv[1:])
