"""Run folders of any size, made from one real run without training again."""

import base64
import json
import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from jaxids.analysis.metrics import classification_metrics
from jaxids.report.run_page import write_run_report

AWKWARD_NAMES = ["<script>alert(1)</script>", "=1+1", "[bold]", "-1", "$x$", "_a", "a.b", "攻撃"]
LONG_NAMES = [f"Web Attack number {n} - Cross-Site Scripting, reflected" for n in range(5)]
FIFTEEN_CLASSES = ["benign", *AWKWARD_NAMES, *LONG_NAMES, "An_unbroken_name_" * 4]


def copy_of(run, folder):
    shutil.copytree(run, folder, ignore=shutil.ignore_patterns("checkpoints", "report.html"))
    return folder


def edit(path, **changes):
    """Set keys of a JSON file. `a__b` is `b` inside `a`."""
    content = json.loads(path.read_bytes())
    for key, value in changes.items():
        *outer, name = key.split("__")
        table = content
        for part in outer:
            table = table[part]
        table[name] = value
    path.write_text(json.dumps(content))


def give_classes(run, classes, rows=2000):
    """Replace the test rows by random ones. The later a class, the harder it is."""
    random = np.random.default_rng(0)
    labels = random.integers(len(classes), size=rows)
    odds = random.standard_normal((rows, len(classes)), np.float32)
    odds[np.arange(rows), labels] += np.linspace(5, 1.5, len(classes))[labels]
    probabilities = np.exp(odds) / np.exp(odds).sum(axis=1, keepdims=True)
    frame = pd.DataFrame(probabilities, columns=[f"probability_{name}" for name in classes])
    frame.assign(label=np.array(classes)[labels]).to_parquet(run / "test_predictions.parquet")
    scores = classification_metrics(labels, probabilities, classes, 0)
    baseline = {**scores, "training_rows": rows}
    edit(run / "result.json", classes=classes, test=scores, validation=scores, baseline=baseline)


def give_raced_trials(run, generations, population, models=("mlp", "lstm")):
    """Replace the trials by those of a race between families with different values."""
    random, count = np.random.default_rng(0), generations * population
    model = random.choice(models, count)
    status = random.choice(["ok", "stopped", "diverged"], count, p=[0.3, 0.65, 0.05])
    fitness = random.lognormal(-3, 0.7, count) * np.where(status == "ok", 1, 3)
    trials = {
        "stage": "tune",
        "generation": np.arange(count) // population,
        "status": status,
        "fitness": np.where(status == "diverged", np.nan, fitness),
        "model": model,
        "width": np.where(model == models[0], random.integers(16, 512, count), np.nan),
        "layers": np.where(model == models[1], random.integers(1, 4, count), np.nan),
        "learning_rate": 10 ** random.uniform(-4, -2, count),
    }
    pd.DataFrame(trials).to_csv(run / "trials.csv", index=False)
    space = {
        "model": {"choices": models},
        f"{models[0]}_width": {"low": 16, "high": 511},
        f"{models[1]}_layers": {"low": 1, "high": 3},
        "learning_rate": {"low": 1e-4, "high": 1e-2, "log": True},
    }
    edit(run / "run.json", recipe__tune__model=models, recipe__tune__space=space)
    return pd.DataFrame(trials)


class Page(HTMLParser):
    """A run's page, freshly written."""

    def __init__(self, run):
        super().__init__()
        self.html = write_run_report(run).read_text(encoding="utf-8")
        self.tags, self.pieces, self.images = set(), [], {}
        self.feed(self.html)
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            self.images[dict(attributes)["alt"]] = dict(attributes)["src"]

    def handle_data(self, data):
        self.pieces.append(data)

    @property
    def sections(self):
        return re.findall(r'<section id="(\w+)"', self.html)


def texts_in(image):
    """The lines of text in an image's `data:` address, or in its element."""
    svg = base64.b64decode(re.search(r"base64,([^\"]+)", image)[1])
    return [element.text for element in ElementTree.fromstring(svg).findall(".//{*}text")]
