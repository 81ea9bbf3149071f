"""Explain a GPU that is present, but that JAX does not use."""

import importlib.metadata
import os
import re
import subprocess
import sys

import jax
from joblib import cpu_count

from jaxids.errors import InputError

_QUERY = ("nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader")
_QUERY_SECONDS = 10
# What JAX's installation guide asks for its CUDA 13 build. Older cards and drivers take CUDA 12.
_CUDA_13_DRIVER, _CUDA_13_CAPABILITY = 580, 7.5


def require_backend() -> None:
    """Start JAX. A plugin that is installed but broken stops it altogether."""
    # XLA sizes its thread pools by the machine's cores, whatever a container's CPU quota is.
    os.environ.setdefault("PJRT_NPROC", str(cpu_count()))
    try:
        jax.devices()
    except RuntimeError as error:
        mend = _advice() or "Check the driver, and JAX_PLATFORMS if it is set."
        raise InputError(
            f"JAX cannot start: {error} {mend} To use the CPU, set JAX_PLATFORMS=cpu."
        ) from None


def unused_gpu_advice() -> str | None:
    """What to tell a user whose search is about to run on the CPU beside an NVIDIA GPU."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    is_chosen = is_hidden or bool(jax.config.values["jax_platforms"])
    return None if is_chosen or jax.default_backend() != "cpu" else _advice()


def _advice() -> str | None:
    try:
        answer = subprocess.run(_QUERY, capture_output=True, text=True, timeout=_QUERY_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return None
    card = re.match(r"(.+), (\d+)[\d.]*, (\d+\.\d+)", answer.stdout)
    if card is None:
        return None
    name, driver, capability = card.groups()
    is_recent = int(driver) >= _CUDA_13_DRIVER and float(capability) >= _CUDA_13_CAPABILITY
    command = f"pip install 'jax[cuda{13 if is_recent else 12}]=={jax.__version__}'"
    if sys.platform == "win32":
        mend = f"JAX has no GPU build for Windows. Under WSL2: {command}"
    elif plugins := importlib.metadata.entry_points(group="jax_plugins"):
        installed = " ".join(plugin.dist.name for plugin in plugins if plugin.dist)
        mend = f"Its plugin did not start. Try: pip uninstall {installed} && {command}"
    else:
        mend = f"Install its CUDA build: {command}"
    return f"This machine has a GPU ({name}), but JAX cannot use it. {mend}"
