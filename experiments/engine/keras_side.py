"""The CNN workload as the papers run it: Keras on TensorFlow, one `fit` after another.

Runs in an interpreter of its own. Takes a file with a pickled job, and one for the outcomes.
"""

import os
import pickle
import sys
import time
from pathlib import Path

import keras
from keras import layers

from experiments.engine.workload import Outcome, Workload, peak_resident_bytes

_WARM_UP_ROWS = 512
_SCORED_AT_ONCE = 256


def cnn(values: dict, length: int, channels: int, classes: int) -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((length, channels)),
            layers.Conv1D(values["filters"], values["kernel"]),
            layers.MaxPooling1D(2, padding="same"),  # before the activation, as in jaxids
            layers.Activation(values["conv_activation"]),
            layers.Dropout(values["dropout"]),
            layers.Flatten(),
            layers.Dense(values["dense1"], values["dense1_activation"]),
            layers.Dense(values["dense2"], values["dense2_activation"]),
            layers.Dense(classes),
        ]
    )


def train(workload: Workload, values: dict, rows: int | None = None) -> Outcome:
    keras.utils.clear_session()  # untimed; without it, old graphs slow later candidates down
    started = time.perf_counter()
    network = cnn(values, *workload.layout)
    network.compile(
        keras.optimizers.Adam(values["learning_rate"]),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    )
    inputs, labels = workload.train
    network.fit(inputs[:rows], labels[:rows], values["batch_size"], epochs=1, verbose=0)
    logits = network.predict(workload.validation.inputs, _SCORED_AT_ONCE, verbose=0)
    accuracy = float((logits.argmax(1) == workload.validation.labels).mean())
    return Outcome(time.perf_counter() - started, accuracy, os.getpid(), peak_resident_bytes())


def main() -> None:
    job, answer = map(Path, sys.argv[1:])
    workload, candidates = pickle.loads(job.read_bytes())
    train(workload, candidates[-1], _WARM_UP_ROWS)
    answer.write_bytes(pickle.dumps([train(workload, values) for values in candidates]))


if __name__ == "__main__":
    main()
