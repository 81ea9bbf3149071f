"""Prediction speed of each family's untuned network, in jaxids, onnxruntime and PyTorch.

python -m experiments.prediction

Each side runs on the CPU with all its cores, on the same rows, at its own best batch size.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator

import jax
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import torch
from torch import Tensor, nn

from experiments.engine import torch_networks
from jaxids.data.dataset import prepare
from jaxids.data.parts import Part
from jaxids.data.settings import DataSettings
from jaxids.detector.detector import Detector
from jaxids.detector.network import TrainedNetwork
from jaxids.export.graph import Graph
from jaxids.export.model import build_model, vote
from jaxids.export.writing import feed_of
from jaxids.models import FAMILIES, candidates

NUMBERS, CATEGORIES, CLASSES = 112, 3, 5
BATCHES = (256, 1024)
SIDES = ("jaxids", "onnxruntime", "PyTorch")
INPUTS = ("encoded rows", "raw columns")

Calls = dict[tuple[str, str], Callable[[], object]]


class TwoBlockCNN(torch_networks.Convolutional):
    def __init__(self, values: dict, length: int, channels: int, classes: int) -> None:
        super().__init__()
        filters, layers = values["filters"], []
        for inputs in (channels, filters):
            convolution = nn.Conv2d(inputs, filters, (1, values["kernel"]), padding="same")
            layers += [convolution, nn.MaxPool2d((1, 2), ceil_mode=True), nn.ReLU()]
        self.convolve = nn.Sequential(*layers)
        self.classify = nn.Sequential(
            nn.Flatten(),
            nn.Linear(-(-length // 4) * filters, values["dense1"]),
            nn.ReLU(),
            nn.Linear(values["dense1"], values["dense2"]),
            nn.ReLU(),
            nn.BatchNorm1d(values["dense2"]),
            nn.Linear(values["dense2"], classes),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return self.classify(self.convolve(self.as_image(inputs)).permute(0, 2, 3, 1))


class ConvLSTM(torch_networks.Convolutional):
    def __init__(self, values: dict, length: int, channels: int, classes: int) -> None:
        super().__init__()
        self.pad = nn.ZeroPad2d((0, 0, values["kernel"] - 1, 0))
        self.convolve = nn.Conv2d(channels, values["filters"], (1, values["kernel"]))
        self.recur = torch_networks.LSTM(values, length, values["filters"], classes)

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.convolve(self.as_image(self.pad(inputs))).relu_()
        return self.recur(hidden.squeeze(2).transpose(1, 2))


class StepMLP(nn.Module):
    def __init__(self, values: dict, length: int, channels: int, classes: int) -> None:
        super().__init__()
        self.columns = torch.randint(length * channels, (values["steps"],))
        self.below, self.slope, self.mean = torch.rand(3, values["steps"])
        self.classify = torch_networks.mlp(values, 1, length * channels + values["steps"], classes)

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = inputs.flatten(1)
        steps = inputs.index_select(1, self.columns).sub_(self.below).mul_(self.slope)
        return self.classify(torch.cat([inputs, steps.clamp_(0, 1).sub_(self.mean)], dim=1))


PEERS = {"cnn2": TwoBlockCNN, "cnn-lstm": ConvLSTM, "step-mlp": StepMLP, **torch_networks.NETWORKS}


def traffic(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    numbers = pd.DataFrame(random.lognormal(size=(rows, NUMBERS))).add_prefix("number")
    texts = pd.DataFrame(random.choice(["tcp", "udp"], (rows, CATEGORIES))).add_prefix("text")
    return pd.concat([numbers, texts], axis=1).assign(label=random.integers(CLASSES, size=rows))


def untrained(model: str, table: pd.DataFrame) -> Detector:
    family = FAMILIES[model]
    preprocessing = prepare([table], DataSettings(window=family.window)).preprocessing
    columns = list(range(len(preprocessing.encoder.names)))
    layout = family.layout(family.window, len(columns), 1, CLASSES)
    values = candidates.take(candidates.stack(family, [family.untuned]), 0)
    initialize = jax.jit(family.initial_params, static_argnums=(0, 1))
    params = initialize(family.exact_shape(values, layout), layout, family.context(values, layout))
    network = TrainedNetwork(model, dict(family.untuned), list(layout), jax.device_get(params))
    return Detector(preprocessing, columns, [network], [1.0], benign=0)


def session_of(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(model.SerializeToString())


def without_preprocessing(detector: Detector) -> onnx.ModelProto:
    graph = Graph(reserved=())
    shape = ["rows", detector.preprocessing.window, len(detector.columns)]
    answers = vote(graph, detector, graph.input("examples", np.float32, shape))
    graph.output("probabilities", answers, np.float32, ["rows", CLASSES])
    return graph.model({})


class Contest:
    """One network on every side. PyTorch has no encoders, so it borrows those of jaxids."""

    def __init__(self, model: str, table: pd.DataFrame) -> None:
        self.detector = untrained(model, table)
        self.whole = session_of(build_model(self.detector))
        self.bare = session_of(without_preprocessing(self.detector))
        network = self.detector.members[0]
        self.peer = model in PEERS and PEERS[model](network.configuration, *network.layout).eval()

    def calls(self, table: pd.DataFrame, batch: int) -> Calls:
        detector, preprocessing = self.detector, self.detector.preprocessing
        encoded = preprocessing.apply([table])
        starts = range(0, len(table), batch)
        # Each batch brings the rows that its first windows reach back to.
        pieces = [table[max(0, at - preprocessing.window + 1) : at + batch] for at in starts]
        feeds = [feed_of(preprocessing, piece) for piece in pieces]

        def batches(part: Part) -> Iterator[np.ndarray]:
            return (part.rows[part.windows[at : at + batch]] for at in starts)

        @torch.inference_mode()
        def in_torch(part: Part) -> Tensor:
            shape = (-1, *detector.members[0].layout[:2])
            logits = [self.peer(torch.from_numpy(one).reshape(shape)) for one in batches(part)]
            return torch.cat(logits).softmax(1)

        calls: Calls = {
            ("encoded rows", "jaxids"): lambda: detector.probabilities(encoded),
            ("raw columns", "jaxids"): lambda: detector.predict(table),
            ("encoded rows", "onnxruntime"): lambda: [
                self.bare.run(None, {"examples": one}) for one in batches(encoded)
            ],
            ("raw columns", "onnxruntime"): lambda: [self.whole.run(None, one) for one in feeds],
        }
        if self.peer:
            calls["encoded rows", "PyTorch"] = lambda: in_torch(encoded)
            calls["raw columns", "PyTorch"] = lambda: in_torch(preprocessing.apply([table]))
        return calls


def median_seconds(call: Callable[[], object], duration: float) -> float:
    """Warm up, which also outlasts the last side's spinning threads, then repeat for `duration`."""
    for allowed in (duration / 3, duration):
        times: list[float] = []
        while not times or sum(times) < allowed:
            started = time.perf_counter()
            call()
            times.append(time.perf_counter() - started)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--rows", type=int, default=8192)
    parser.add_argument("--seconds", type=float, default=0.3, help="for each measurement")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    torch.set_flush_denormal(True)
    table = traffic(options.rows)

    def measure(calls: Calls) -> dict[tuple[str, str], float]:
        return {key: median_seconds(call, options.seconds) for key, call in calls.items()}

    headings = [f"{unit}, {side}" for unit in ("rows/s", "ms for one row") for side in SIDES]
    print(f"{len(table):,} rows of {NUMBERS} numbers and {CATEGORIES} categories\n")
    print(f"| family | from | {' | '.join(headings)} |\n|---|---|{'--:|' * len(headings)}")
    for model in options.models:
        contest = Contest(model, table)
        batched = pd.DataFrame([measure(contest.calls(table, batch)) for batch in BATCHES]).min()
        single = pd.Series(measure(contest.calls(table[:1], 1)))
        figures = (len(table) / batched).map("{:,.0f}".format), (1e3 * single).map("{:.3f}".format)
        for given in INPUTS:
            cells = [figure.get((given, side), "-") for figure in figures for side in SIDES]
            print(f"| {model} | {given} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
