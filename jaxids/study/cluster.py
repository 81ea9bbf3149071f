"""Run cells on the workers of a Dask scheduler."""

import graphlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaxids.errors import InputError, missing_extra
from jaxids.study.folder import Outcome, StudyFolder
from jaxids.study.identity import key_of
from jaxids.study.plan import Cell
from jaxids.study.running import failure, run_cell
from jaxids.study.sharing import SharedStages

try:
    import distributed
except ImportError:
    raise missing_extra("--scheduler", "cluster") from None


def run_on_cluster(
    cells: Sequence[Cell], study: Path, address: str
) -> Iterator[tuple[Cell, Outcome]]:
    """Yield cells as they end. Dask gives a dead worker's cell to another, which resumes it."""
    # Cells wait here and not in Dask's graph, where one that kills workers would fail its heirs.
    waiting = graphlib.TopologicalSorter(_prerequisites(cells, study))
    waiting.prepare()
    with _connect(address) as client:
        running = distributed.as_completed(loop=client.loop)
        places: dict[str, int] = {}
        while waiting.is_active():
            for place in waiting.get_ready():
                key = f"cell-{key_of(str(study), cells[place].key)}"
                # The plan's order keeps a worker on the data that it has prepared.
                future = client.submit(
                    run_cell, cells[place], study, False, key=key, priority=-place
                )
                places[key] = place
                running.add(future)
            future = next(running)
            if future.status == "lost":  # its worker died holding the outcome, and Dask reruns it
                running.add(future)
                continue
            if future.status not in ("finished", "error"):
                raise InputError(f"Lost the scheduler at {address}. Run the study again to go on.")
            error, place = future.exception(), places[future.key]
            yield cells[place], failure(error) if error else future.result()
            waiting.done(place)


def _prerequisites(cells: Sequence[Cell], study: Path) -> dict[int, set[int]]:
    """A cell waits for the first cell that needs each of its unfinished stages."""
    shared = SharedStages(StudyFolder(study).stages)
    first: dict[str, int] = {}
    prerequisites = {}
    for place, cell in enumerate(cells):
        unfinished = [key for key in cell.stages.values() if not shared.has(key)]
        prerequisites[place] = {first.setdefault(key, place) for key in unfinished} - {place}
    return prerequisites


def _connect(address: str) -> distributed.Client:
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "and give its address, such as tcp://HOST:8786."
        ) from None
    if any(threads > 1 for threads in client.nthreads().values()):
        client.close()
        raise InputError(
            f"A worker of {address} would run several cells on one device. "
            "Start each with `--nthreads 1`."
        )
    return client
