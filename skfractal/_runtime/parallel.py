"""Run tasks on threads, or on whichever joblib backend the user has chosen."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs, parallel_config
from sklearn import config_context, get_config

from skfractal._runtime.cache import CACHE, Settings

T = TypeVar("T")
R = TypeVar("R")


def count_workers(n_jobs: int | None) -> int:
    """Return 1 inside another parallel loop, such as a search, which has the cores already."""
    backend = _chosen_backend()
    if getattr(backend, "nesting_level", 0) or _in_dask_task(backend):
        return 1
    return effective_n_jobs(n_jobs)


def run_tasks(function: Callable[[T], R], tasks: Iterable[T], n_workers: int) -> Iterator[R]:
    """Yield ``function`` of each task, in order. Work stops when the iterator is dropped."""
    if n_workers == 1:
        return map(function, tasks)
    backend = _chosen_backend()
    if not hasattr(backend, "nesting_level") or getattr(backend, "uses_threads", False):
        # joblib polls its threads every 10 ms, which is longer than a cached call takes in all.
        return _on_threads(partial(_configured, get_config(), function), tasks, n_workers)
    streams = getattr(backend, "supports_return_generator", False)
    run = partial(_in_process, CACHE.settings, CACHE.is_in_search, get_config(), function)
    parallel = Parallel(n_workers, return_as="generator" if streams else "list")
    return iter(parallel(map(delayed(run), tasks)))


def _on_threads(function: Callable[[T], R], tasks: Iterable[T], n_workers: int) -> Iterator[R]:
    """Keep only a few tasks in flight, since forming one may read its images."""
    pool, running = ThreadPoolExecutor(n_workers), deque[Future[R]]()
    try:
        for task in tasks:
            running.append(pool.submit(function, task))
            if len(running) > 2 * n_workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _chosen_backend() -> Any:
    """Return the backend that a ``parallel_config`` has set, or joblib's placeholder for none."""
    with parallel_config() as config:
        return config["backend"]


def _in_dask_task(backend: Any) -> bool:
    if hasattr(backend, "client"):  # joblib does not count the nesting of its Dask backend
        from distributed import get_worker

        with suppress(ValueError):
            return get_worker() is not None
    return False


def _configured(config: dict, function: Callable[[T], R], task: T) -> R:
    with config_context(**config):
        return function(task)


def _in_process(cache: Settings, fits: bool, config: dict, work: Callable[[T], R], task: T) -> R:
    CACHE.follow(cache)  # a cluster's workers are not the caller's children
    CACHE.start_call(fits=fits)
    return _configured(config, work, task)
