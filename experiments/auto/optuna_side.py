"""The same space in PyTorch under Optuna: TPE with Hyperband, and a worker on each core.

Start-up, the thresholds and the steps' values are prepared off the clock.
"""

import itertools
import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator
from multiprocessing.synchronize import Barrier
from typing import Any

import optuna
import torch
from joblib import cpu_count
from optuna.storages.journal import JournalFileBackend, JournalStorage
from torch import Tensor, nn

from jaxids.analysis.metrics import SMALLEST_PROBABILITY

_RUNG_EPOCHS = (1, 3, 9)  # the only ones that Hyperband reads


def search(problem: dict[str, Any], seed: int, seconds: float) -> dict[str, Any]:
    # glibc otherwise returns large buffers to the system, and faults them in at every step.
    os.environ.update(MALLOC_TRIM_THRESHOLD_=str(2**32), MALLOC_MMAP_THRESHOLD_=str(2**32))
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        study, ready = _study(folder, problem, seed), context.Barrier(cpu_count())
        for start in problem["starts"]:
            study.enqueue_trial(start)
        workers = [
            context.Process(target=_work, args=(folder, problem, seed * 100 + n, seconds, ready))
            for n in range(cpu_count())
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        if any(worker.exitcode for worker in workers):
            raise RuntimeError("An Optuna worker failed.")
        trials = study.trials
    finished = [one for one in trials if "test" in one.user_attrs]
    curve, best = [], float("inf")
    for trial in sorted(finished, key=lambda one: one.user_attrs["seconds"]):
        if trial.value < best:
            best = trial.value
            curve.append((trial.user_attrs["seconds"], trial.user_attrs["test"]))
    return {"candidates": len(trials), "curve": curve}


def _study(folder: str, problem: dict[str, Any], seed: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna.create_study(
        study_name="peer",
        storage=JournalStorage(JournalFileBackend(f"{folder}/journal")),
        sampler=optuna.samplers.TPESampler(seed=seed, multivariate=True, constant_liar=True),
        pruner=optuna.pruners.HyperbandPruner(1, problem["epochs"], reduction_factor=3),
        load_if_exists=True,
    )


def _work(folder: str, problem: dict[str, Any], seed: int, seconds: float, ready: Barrier) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(seed)
    column, below, slope, mean = torch.from_numpy(problem["thresholds"])
    parts = {}
    for name, arrays in problem["parts"].items():
        rows, labels, weights = map(torch.tensor, arrays)
        most = max(problem["space"]["steps"]["choices"])
        steps = ((rows[:, column[:most].long()] - below[:most]) * slope[:most]).clip(0, 1) - mean[
            :most
        ]
        parts[name] = (torch.hstack([rows, steps]), labels.long(), weights)
    study, columns = _study(folder, problem, seed), rows.shape[1]
    torch.optim.AdamW(nn.Linear(1, 1).parameters())  # its first use imports for a second
    ready.wait()
    started, best = time.monotonic(), float("inf")

    def objective(trial: optuna.Trial) -> float:
        nonlocal best
        values = {name: _suggest(trial, name, one) for name, one in problem["space"].items()}
        narrowed = {
            n: (x[:, : columns + values["steps"]], *rest) for n, (x, *rest) in parts.items()
        }
        network = _network(values, columns + values["steps"], problem["classes"])
        for epoch in _train(network, values, problem, *narrowed["train"]):
            if time.monotonic() - started > seconds:
                raise optuna.TrialPruned
            if epoch in _RUNG_EPOCHS:
                trial.report(_log_loss(network, *narrowed["validation"][:2]), epoch)
                # As in jaxids, the starts are known to be strong, and run to the end.
                if trial.number >= len(problem["starts"]) and trial.should_prune():
                    raise optuna.TrialPruned
        loss = _log_loss(network, *narrowed["validation"][:2])
        if loss < best:
            best = loss
            trial.set_user_attr("seconds", time.monotonic() - started)
            trial.set_user_attr("test", _log_loss(network, *narrowed["test"][:2]))
        return loss

    study.optimize(objective, timeout=seconds)


def _suggest(trial: optuna.Trial, name: str, setting: Any) -> Any:
    match setting:
        case {"choices": choices}:
            return trial.suggest_categorical(name, choices)
        case {"low": low, "high": high, "log": log}:
            return trial.suggest_float(name, low, high, log=log)
        case {"low": low, "high": high}:
            return trial.suggest_int(name, low, high)
    return setting


def _network(values: dict[str, Any], inputs: int, classes: int) -> nn.Sequential:
    widths = [inputs, values["dense1"], *[values["dense2"]] * (values["layers"] - 1), classes]
    layers: list[nn.Module] = []
    for sizes in itertools.pairwise(widths):
        layers += [dense := nn.Linear(*sizes), nn.ReLU(), nn.Dropout(values["dropout"])]
        nn.init.xavier_uniform_(dense.weight)
        nn.init.zeros_(dense.bias)
    return nn.Sequential(*layers[:-2])


def _train(
    network: nn.Module, values: dict, problem: dict, rows: Tensor, labels: Tensor, weights: Tensor
) -> Iterator[int]:
    """Yields the number of each epoch as it ends."""
    weights = weights * torch.bincount(labels, weights)[labels] ** -values["balance"]
    weights = (weights / weights.mean()).float()
    groups = [
        {"params": [one for one in network.parameters() if one.ndim == rank], "weight_decay": decay}
        for rank, decay in ((2, values["weight_decay"]), (1, 0.0))
    ]
    adam, size = torch.optim.AdamW(groups, fused=True), values["batch_size"]
    step, last = 0, problem["epochs"] * -(-problem["epoch_rows"] // size)
    for epoch in range(1, problem["epochs"] + 1):
        network.train()
        order = torch.randperm(len(labels))[torch.arange(problem["epoch_rows"]) % len(labels)]
        for batch in order.split(size):
            share = min(1, (step + 1) / (0.05 * last), (last - step) / (values["anneal"] * last))
            for group in adam.param_groups:
                group["lr"] = values["learning_rate"] * share
            adam.zero_grad()
            logits = network(rows.index_select(0, batch))
            losses = nn.functional.cross_entropy(logits, labels[batch], reduction="none")
            (weights[batch] * losses).mean().backward()
            adam.step()
            step += 1
        yield epoch


def _log_loss(network: nn.Module, rows: Tensor, labels: Tensor) -> float:
    network.eval()
    with torch.inference_mode():
        probabilities = torch.cat([network(chunk) for chunk in rows.split(512)]).softmax(1)
        return (
            -probabilities.gather(1, labels[:, None]).clip(SMALLEST_PROBABILITY).log().mean().item()
        )
