"""Write the config for the three LeNets. The data folder has the models and the seeds."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from recipe import Recipe, main

MODELS = ["lenet1.onnx", "lenet4.onnx", "lenet5.onnx"]
SEEDS = ["t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"]

if __name__ == "__main__":
    main(__file__, Recipe.write_config, needs=MODELS + SEEDS)
