"""The advice for an unused GPU, with a stand-in for `nvidia-smi`."""

import importlib.metadata
from types import SimpleNamespace

import jax
import pytest

import jaxids
from jaxids import gpu


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A machine where JAX fell back to the CPU. Call it with what `nvidia-smi` prints."""
    fallen_back = SimpleNamespace(
        __version__="1.2.3",
        config=SimpleNamespace(values={"jax_platforms": None}),
        default_backend=lambda: "cpu",
        devices=jax.devices,
    )
    monkeypatch.setattr(gpu, "jax", fallen_back)
    monkeypatch.setattr(importlib.metadata, "entry_points", lambda group: [])
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def with_card(line):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{line}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    return with_card


@pytest.mark.parametrize(
    ("card", "cuda"),
    [("L4, 580.65.06, 8.9", 13), ("L4, 550.54.15, 8.9", 12), ("GTX 1080, 580.65.06, 6.1", 12)],
)
def test_the_install_command_suits_the_card_and_its_driver(card, cuda, machine):
    machine(card)
    assert card.split(",")[0] in gpu.unused_gpu_advice()
    assert gpu.unused_gpu_advice().endswith(f"pip install 'jax[cuda{cuda}]==1.2.3'")


def test_nothing_is_said_without_a_card_or_when_the_cpu_was_chosen(machine, monkeypatch):
    assert gpu.unused_gpu_advice() is None
    machine("No devices were found")
    assert gpu.unused_gpu_advice() is None
    machine("L4, 580.65.06, 8.9")
    gpu.jax.config.values["jax_platforms"] = "cpu"
    assert gpu.unused_gpu_advice() is None
    gpu.jax.config.values["jax_platforms"] = None
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert gpu.unused_gpu_advice() is None


def test_a_plugin_that_stops_jax_gets_one_message(machine, monkeypatch, tmp_path):
    def fail():
        raise RuntimeError("Unable to initialize backend 'cuda'.")

    machine("L4, 550.54.15, 8.9")
    plugin = SimpleNamespace(dist=SimpleNamespace(name="jax-cuda13-pjrt"))
    monkeypatch.setattr(importlib.metadata, "entry_points", lambda group: [plugin])
    gpu.jax.devices = fail
    with pytest.raises(jaxids.InputError, match=r"uninstall jax-cuda13-pjrt.*cuda12.*=cpu"):
        jaxids.search("demo", recipe="fw-cnn", out=tmp_path / "run")
