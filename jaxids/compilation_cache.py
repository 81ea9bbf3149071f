"""Keep executables on disk between runs."""

import contextlib

import jax
import platformdirs

_MAX_BYTES = 2 * 1024**3


def enable_compilation_cache() -> None:
    """Turn JAX's persistent cache on, in the user's own directory if one is set."""
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    directory = platformdirs.user_cache_path("jaxids") / "programs"
    jax.config.update("jax_compilation_cache_dir", str(directory))
    # Pruned once here, since JAX's own size limit scans the whole directory at every write.
    with contextlib.suppress(OSError):  # another run may be pruning too
        entries = {path: path.stat() for path in directory.glob("*-cache")}
        kept = 0
        for path in sorted(entries, key=lambda path: -entries[path].st_mtime):
            kept += entries[path].st_size
            if kept > _MAX_BYTES:
                path.unlink()
