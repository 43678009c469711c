"""A digit classifier by Keras's conventions: NHWC, pixels in 0..1, a final softmax.

python train_tensorflow.py MNIST_5K_CSV MODEL.keras
"""

import sys

import digit_data
import keras
import numpy as np
from keras import layers

RATE = 4e-3


def preprocess(images: np.ndarray) -> np.ndarray:
    return images[..., None].astype(np.float32) / 255


def main(csv_file: str, out: str) -> None:
    keras.utils.set_random_seed(1)
    training, held_out = digit_data.load(csv_file)
    model = keras.Sequential(
        [
            keras.Input((28, 28, 1), name="image"),
            layers.Conv2D(8, 5, activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(16, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dense(32, activation="relu"),
            layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(RATE), "sparse_categorical_crossentropy")
    for share, batch in digit_data.batches(training, epochs=15, seed=1):
        model.optimizer.learning_rate = RATE * share
        model.train_on_batch(preprocess(batch.images), batch.labels)
    digit_data.report("TensorFlow", model(preprocess(held_out.images)).numpy(), held_out)
    model.save(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
