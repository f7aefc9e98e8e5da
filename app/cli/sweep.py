"""`drapelab sweep`: one run for each combination of values, on worker processes or a Dask cluster."""

import hashlib
import itertools
import json
import math
import multiprocessing
import os
import queue
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from pathlib import Path

from tqdm import tqdm

from drapelab.app.cli.batch import summary_of
from drapelab.app.cli.csv_log import CsvLog
from drapelab.app.errors import UsageError, missing_extra
from drapelab.app.session.commands import RawTable, RawValue
from drapelab.app.session.comparison import Comparison
from drapelab.scenes.errors import SceneError
from drapelab.scenes.runtime.run import Run
from drapelab.scenes.schema.scene import Scene, data_of, raw_of, read_key, with_keys

MOST_RUNS = 100_000
_SETTING_COLUMNS = "solver", "substeps", "iterations", "frames", "vertices"
_RESULT_COLUMNS = "ms_per_frame", "max_strain", "mean_strain", "contacts", "lowest"

Row = dict[str, object]
Runner = Callable[[Scene, RawTable, int], Row]  # takes the arguments of `measure`


def measure(scene: Scene, changes: RawTable, frames: int) -> Row:
    """Runs one combination on a worker, and returns its row."""
    try:
        run = Run(scene, changes, threads=1)
    except SceneError as error:
        return {"status": "failed", "message": str(error)}
    remarks = " ".join(run.remarks())
    with closing(Comparison(run, rewinds=False)) as comparison:
        seconds = [comparison.panes.main.step_seconds for _ in comparison.advance(frames)]
    lowest = min(float(run.engine.state.x[body.rows, 1].min()) for body in run.built.model.all_bodies)
    outcome = {"status": "diverged" if comparison.paused else "ok", "message": comparison.notice or remarks}
    return summary_of(run, seconds, comparison.paused) | outcome | {"lowest": lowest}


@contextmanager
def _local(workers: int) -> Iterator[tuple[Runner, int]]:
    """Yields a runner on local processes, and their count.

    Each is a pool of its own, so that a process that dies fails only its own run.
    """

    def fresh() -> Executor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    idle: queue.SimpleQueue[Executor] = queue.SimpleQueue()
    for _ in range(workers):
        idle.put(fresh())

    def run(scene: Scene, changes: RawTable, frames: int) -> Row:
        worker = idle.get()
        try:
            return worker.submit(measure, scene, changes, frames).result()
        except BrokenExecutor:
            worker = fresh()
            raise
        finally:
            idle.put(worker)

    try:
        yield run, workers
    finally:
        while not idle.empty():
            idle.get().shutdown()


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Runner, int]]:
    """Yields a runner on a Dask cluster, and the count of its threads."""
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("--scheduler needs Dask;", "cluster") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"--scheduler: no Dask scheduler answers at {address}: {error}") from None
    with client:
        threads = max(sum(client.nthreads().values()), 1)
        yield lambda *job: client.submit(measure, *job, pure=False).result(), threads


def _combinations(scene: Scene, varied: list[tuple[str, list[RawValue]]]) -> list[RawTable]:
    keys = [key for key, _ in varied]
    for key in keys:
        read_key(scene, key)  # refuses a misspelt one
        if keys.count(key) > 1:
            raise UsageError(f"--vary: {key} is given twice; list all its values at once")
    if (count := math.prod(len(values) for _, values in varied)) > MOST_RUNS:
        raise UsageError(f"--vary: {count:,} runs is past the limit of {MOST_RUNS:,}; use fewer values")
    combinations = itertools.product(*(values for _, values in varied))
    return [dict(zip(keys, each, strict=True)) for each in combinations]


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def sweep(
    scene: Scene,
    changes: RawTable,
    varied: list[tuple[str, list[RawValue]]],
    frames: int,
    out: Path,
    threads: int | None,
    scheduler: str | None,
) -> int:
    """Carries out `drapelab sweep`, and returns its exit status. Runs that `out` already has are skipped."""
    settled = with_keys(scene, changes)
    meshes = [each.file.digest for each in data_of(settled).imported.values()]
    setting = _digest(raw_of(scene), changes, frames, *meshes)
    # The letter keeps a spreadsheet from reading a name as a number.
    runs = {f"r{_digest(setting, values)}": values for values in _combinations(settled, varied)}
    keys = [key for key, _ in varied if key != "title"]
    table = CsvLog(out, ["run", "title", *keys, "status", *_SETTING_COLUMNS, *_RESULT_COLUMNS, "message"])
    waiting = [name for name in runs if name not in table.names]
    processes = min(threads or os.cpu_count() or 1, max(len(waiting), 1))
    pool = _cluster(scheduler) if scheduler else _local(processes)
    with pool as (run, workers), table.appending() as append:
        feeders = ThreadPoolExecutor(workers)
        jobs = {feeders.submit(run, scene, changes | runs[name], frames): name for name in waiting}
        try:
            done = len(runs) - len(waiting)
            for job in tqdm(as_completed(jobs), total=len(runs), initial=done, unit="run", disable=None):
                error = job.exception()
                failure: Row = {"status": "failed", "message": f"{type(error).__name__}: {error}"}
                row = failure if error else job.result()
                append({"run": jobs[job], "title": settled.title} | runs[jobs[job]] | row)
        finally:
            feeders.shutdown(wait=False, cancel_futures=True)
    print(f"{len(waiting)} runs added to {out}; {len(runs) - len(waiting)} were there already")
    return 0
