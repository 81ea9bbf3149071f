"""Compile functions ahead of time on a thread pool, and keep the executables loaded."""

import contextlib
import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

import jax
from joblib import cpu_count

# A loaded executable holds up to 200 memory maps, and Linux allows a process 65,530.
_MAX_LOADED_COUNT = 256
_GPU_OPTIONS = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}
# Every core has its own trial, so partitioning a kernel over threads only costs compile time.
_CPU_OPTIONS = {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
# JAX 0.12 renamed it.
_create_sharding = getattr(jax.sharding, "make_single_device_sharding", None) or (
    jax.sharding.SingleDeviceSharding
)


def count_idle_cores() -> int:
    """Count the host cores that compiling leaves to other work."""
    return cpu_count() // 4


_pool = ThreadPoolExecutor(cpu_count() - count_idle_cores(), "jaxids-compile")
_futures: OrderedDict[Hashable, Future[jax.stages.Compiled]] = OrderedDict()
_lock = threading.Lock()


@dataclass(frozen=True)
class Signature:
    """A hashable description of a call: `function(*static_arguments, *arrays)` on `device`."""

    function: Callable[..., Any]
    static_arguments: tuple
    structure: Any  # of the arrays
    leaves: tuple["jax.ShapeDtypeStruct | Signature", ...]  # a signature stands for its results
    device: jax.Device
    donated_indices: tuple[int, ...]

    @classmethod
    def describe(
        cls,
        function: Callable[..., Any],
        static_arguments: tuple,
        arrays: tuple,
        device: jax.Device,
        donated_indices: tuple[int, ...] = (),
    ) -> Self:
        """Only the shapes and dtypes of `arrays` are read."""
        leaves, structure = jax.tree.flatten(arrays)
        shapes = tuple(
            leaf if isinstance(leaf, Signature) else jax.ShapeDtypeStruct(leaf.shape, leaf.dtype)
            for leaf in leaves
        )
        return cls(function, static_arguments, structure, shapes, device, donated_indices)

    def get_result_shapes(self) -> Any:
        return _trace(self).out_info

    def compile(self) -> jax.stages.Compiled:
        # By default XLA omits casts to bfloat16 wherever it computes in float32 anyway.
        options: dict[str, Any] = {"xla_allow_excess_precision": False}
        options |= _CPU_OPTIONS if self.device.platform == "cpu" else _GPU_OPTIONS
        return _trace(self).lower().compile(options)


@functools.lru_cache(maxsize=_MAX_LOADED_COUNT // 2)
def _trace(signature: Signature) -> jax.stages.Traced:
    def call(*arrays: Any) -> Any:
        return signature.function(*signature.static_arguments, *arrays)

    call.__name__ = signature.function.__name__  # for profiles and logs
    sharding = _create_sharding(signature.device)
    leaves = [
        leaf.get_result_shapes() if isinstance(leaf, Signature) else leaf
        for leaf in signature.leaves
    ]
    arrays = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding),
        jax.tree.unflatten(signature.structure, leaves),
    )
    return jax.jit(call, donate_argnums=signature.donated_indices).trace(*arrays)


def request_executable(signature: Signature) -> Future[jax.stages.Compiled]:
    """Start to compile `signature`, unless that has been done."""
    with _lock:
        future = _futures.pop(signature, None)
        if future is None or future.cancelled() or (future.done() and future.exception()):
            future = _pool.submit(signature.compile)
        _futures[signature] = future
        # Only a CPU's executables are memory-mapped, and each GPU has its own.
        limit = _MAX_LOADED_COUNT * (
            1 if signature.device.platform == "cpu" else jax.device_count()
        )
        if len(_futures) > limit:
            # Half at once, with JAX's traces of them, for which one of its caches has no limit.
            for stale in [key for key, one in _futures.items() if one.done()][: limit // 2]:
                del _futures[stale]
            jax.clear_caches()
        return future


def get_executable(signature: Signature) -> jax.stages.Compiled:
    """Wait for `signature` to compile."""
    while True:
        with contextlib.suppress(CancelledError):  # by the end of a search on another thread
            return request_executable(signature).result()


def cancel_compilation() -> None:
    """Drop the requests that have not started. The interpreter would finish them at exit."""
    with _lock:
        for future in _futures.values():
            future.cancel()
