"""The device at hand: its scheduling mode, its memory and its rates."""

import math
from pathlib import Path
from typing import NamedTuple

import jax
import psutil
from joblib import cpu_count  # heeds CPU affinity and cgroup quotas

from jaxids.errors import InputError
from jaxids.population.specs import Mode, Precision

_USABLE_MEMORY_SHARE = 0.8
_SMALLEST_GPU_BYTES = 4 * 1024**3
_AMPERE = 8.0
_HIGH_BANDWIDTH_CAPABILITIES = (8.0, 9.0, 10.0, 10.3)  # A100, H100 and H200, B200, B300


class Rates(NamedTuple):
    """Constants, so that a plan of buckets never depends on the clock."""

    compile_seconds: float  # of one host core, for a bucket with 50 kernels in a step
    launch_seconds: float  # for each kernel
    flops: float
    bandwidth: float  # bytes a second


CPU_CORE_RATES = Rates(compile_seconds=3.0, launch_seconds=2e-6, flops=8e10, bandwidth=2.5e10)
# A CPU in `fused` mode stands in for a GPU, so its launches must be worth sharing.
CPU_FUSED_RATES = Rates(compile_seconds=3.0, launch_seconds=2e-5, flops=8e10, bandwidth=1e10)
L4_RATES = Rates(compile_seconds=5.0, launch_seconds=2.5e-6, flops=2.4e13, bandwidth=2.25e11)
H100_RATES = Rates(compile_seconds=5.0, launch_seconds=2.5e-6, flops=1.5e14, bandwidth=2.5e12)


class Device(NamedTuple):
    name: str
    mode: Mode
    rates: Rates
    memory: int  # bytes for training: on each worker when fused, else on all together
    workers: tuple[jax.Device, ...]  # one for each trial batch that trains at the same time
    host_core_count: int
    compute_capability: float = 0.0  # 0 on a CPU

    @property
    def is_gpu(self) -> bool:
        return self.compute_capability > 0

    def resolve_precision(self, precision: Precision | None) -> Precision:
        """Apply the device's default. TF32 and bfloat16 need an Ampere GPU or a later one."""
        if not self.is_gpu:
            return precision or "float32"
        return (precision or "tf32") if self.compute_capability >= _AMPERE else "float32"


def find_device(mode: Mode | None = None, memory: int | None = None) -> Device:
    """Describe JAX's local devices. `mode` and `memory` follow the device unless given."""
    devices, core_count = tuple(jax.local_devices()), cpu_count()
    device = devices[0]
    if device.platform == "cpu":
        host_bytes = min(psutil.virtual_memory().total, read_cgroup_memory_limit())
        memory = memory or int(_USABLE_MEMORY_SHARE * host_bytes)
        name = f"CPU, {core_count} cores"
        if mode == "fused":
            return Device(name, "fused", CPU_FUSED_RATES, memory, devices, core_count)
        workers = (device,) * core_count
        return Device(name, "cores", CPU_CORE_RATES, memory, workers, core_count)
    if mode == "cores":
        raise InputError(
            f"engine.mode=cores is for CPUs, but JAX is using {device.device_kind}. "
            "Leave engine.mode out, or set JAX_PLATFORMS=cpu."
        )
    # Some allocators keep no statistics.
    assumed = memory or _SMALLEST_GPU_BYTES
    limit = min((one.memory_stats() or {}).get("bytes_limit", assumed) for one in devices)
    available = int(_USABLE_MEMORY_SHARE * limit)
    is_cuda = "cuda" in device.client.platform_version
    capability = float(device.compute_capability) if is_cuda else 0.0
    return Device(
        name=device.device_kind + (f" x {len(devices)}" if len(devices) > 1 else ""),
        mode="fused",
        rates=get_gpu_rates(capability),
        memory=min(memory or available, available),
        workers=devices,
        host_core_count=core_count,
        compute_capability=capability,
    )


def get_gpu_rates(compute_capability: float) -> Rates:
    """Cards with HBM are planned as an H100, and all others as an L4."""
    return H100_RATES if compute_capability in _HIGH_BANDWIDTH_CAPABILITIES else L4_RATES


def read_cgroup_memory_limit(root: Path = Path("/")) -> float:
    """Return the lowest memory limit of this process's cgroups and their ancestors, in bytes."""
    membership, limits = root / "proc/self/cgroup", []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1, or version 2
        relative = Path(group.lstrip("/"))
        for directory in (relative, *relative.parents):
            path = root / "sys/fs/cgroup" / controllers / directory / name
            if path.exists() and (text := path.read_text().strip()) != "max":
                limits.append(int(text))
    return min(limits, default=math.inf)


def is_out_of_memory(error: Exception) -> bool:
    """JAX reports a failed allocation under several exception types, and in several wordings."""
    message = str(error).lower().replace("_", " ")
    phrases = ("resource exhausted", "out of memory", "status alloc failed")
    return isinstance(error, MemoryError) or any(phrase in message for phrase in phrases)
