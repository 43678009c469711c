"""Run beside TensorFlow: writes models, and what they compute, to the current folder."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

keras.utils.set_random_seed(0)
random = np.random.default_rng(0)
image = random.random((5, 8, 8, 1), np.float32)


def convolutional(size):
    return keras.Sequential(
        [
            keras.Input((size, size, 1)),
            layers.Conv2D(3, 3, activation="relu"),
            layers.BatchNormalization(),
            layers.Dropout(0.5),
            layers.GlobalAveragePooling2D(),
            layers.Dense(4, activation="softmax"),
        ]
    )


def expect(name, inputs, outputs):
    np.savez(f"{name}-inputs.npz", *inputs)
    np.savez(f"{name}-outputs.npz", *outputs)


model = convolutional(8)
expect("plain", [image], [model(image)])
model.save("plain.keras")
model.save("plain.h5")
model.save_weights("plain.weights.h5")
model.export("plain", format="tf_saved_model")

model = convolutional(None)
expect("free", [image], [model(image)])
model.save("free.keras")

z, a = keras.Input((3,), name="z"), keras.Input((3,), name="a")
model = keras.Model([z, a], [layers.Dense(2, name="y")(z - 2 * a), layers.Dense(2, name="b")(a)])
rows = list(random.random((2, 5, 3), np.float32))
expect("pair", rows, model(rows))
model.save("pair.keras")

model = keras.Sequential([keras.Input((8, 8, 1)), layers.Lambda(lambda x: x * 2)])
expect("lambda", [image], [model(image)])
model.save("lambda.keras")
model.save("lambda.h5")


@tf.function(input_signature=[tf.TensorSpec([None, 3])])
def write(x):
    tf.io.write_file("marker", "")
    return x + 1


tf.saved_model.save(tf.Module(), "writer", signatures=write)

plain = keras.saving.load_model("plain.keras")


@tf.function(input_signature=[tf.TensorSpec([None, 8, 8, 1], name="image")])
def branching(x):
    """`plain`, with the branch that a trace on bright inputs would not see."""
    scores = plain(x)
    return tf.reverse(scores, [1]) if tf.reduce_mean(x) < 0.15 else scores


tf.saved_model.save(plain, "branching", signatures=branching)
