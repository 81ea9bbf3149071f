"""Run jobs on the workers of a device: a thread for each CPU core, or for each GPU."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed


def run_jobs[Job, Worker, Result](
    run_job: Callable[[Job, Worker, threading.Event], Result],
    jobs: Sequence[Job],
    workers: Sequence[Worker],
) -> list[Result]:
    """Start `jobs` in order, each on the first idle worker.

    An error or Ctrl-C sets the event that `run_job` is given, which must then return soon.
    """
    is_cancelled = threading.Event()
    if len(workers) == 1:
        return [run_job(job, workers[0], is_cancelled) for job in jobs]
    idle_workers: queue.SimpleQueue[Worker] = queue.SimpleQueue()
    for worker in workers:
        idle_workers.put(worker)

    def run_on_idle_worker(job: Job) -> Result:
        worker = idle_workers.get()
        try:
            return run_job(job, worker, is_cancelled)
        finally:
            idle_workers.put(worker)

    with ThreadPoolExecutor(len(workers)) as pool:
        try:
            futures = [pool.submit(run_on_idle_worker, job) for job in jobs]
            for future in as_completed(futures):
                future.result()
        except BaseException:
            is_cancelled.set()
            pool.shutdown(cancel_futures=True)
            raise
    return [future.result() for future in futures]
