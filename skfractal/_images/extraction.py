"""Take a collection through a task in chunks, so that memory stays flat and cores stay busy."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from tqdm import tqdm

from skfractal._images.batch import Batch, find_facts
from skfractal._images.faults import cause_of, raise_fault
from skfractal._images.plain_arrays import plain_arrays
from skfractal._images.reading import LazyPicture, Reading
from skfractal._runtime.cache import PROCESS, Measurements, open_measurements
from skfractal._runtime.parallel import count_workers, run_tasks

# A chunk is long enough to hide the cost of a call, and short enough for the processor's cache.
_CHUNK_BYTES = 2**20
_CHUNK_PICTURES = 512
_CHUNKS_PER_WORKER = 4
# How long to wait for another process, in seconds, before doing its work again.
_PATIENCE, _PATIENCE_PER_BYTE = 5.0, 1e-7

# Freeing one large block makes glibc keep freed memory of up to that size. Otherwise it hands every
# chunk's arrays back to the system, and fetching them again takes a quarter of the time.
np.empty(30 * 2**20, np.uint8)

Task = Callable[[list[LazyPicture], Measurements], list[Any]]
"""Returns something for each picture: an exception if it is at fault."""
Chunk = list[tuple[int, LazyPicture]]


class Extraction:
    """The images of one call, checked as far as they can be before any long work."""

    def __init__(
        self,
        images: list[Any],
        reading: Reading,
        *,
        skip_faults: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        PROCESS.follow_parent()
        self.images, self._reading_key = images, reading.key()
        self._skip_faults, self._n_jobs, self._verbose = skip_faults, n_jobs, verbose
        self.faults: dict[int, Exception] = {}
        self.pictures: dict[int, Any] = {}
        """Those with no fault so far, by their place in X."""
        for index, (image, plain) in enumerate(
            zip(images, plain_arrays(images, reading), strict=True)
        ):
            try:
                self.pictures[index] = plain or LazyPicture(image, reading)
            except (ValueError, OSError, TypeError) as error:
                self.reject(index, error)

    def reject(self, index: int, error: Exception) -> None:
        """Raise an image's fault, or leave the image out if the user has asked for that."""
        if not self._skip_faults or isinstance(error, MemoryError):
            raise_fault(index, self.images[index], error)
        self.faults[index] = error
        self.pictures.pop(index, None)
        error.__traceback__ = None  # its frames would keep the pixels alive

    def run(self, task: Task, indices: Iterable[int] | None = None) -> dict[int, Any]:
        """Return the task's result for each sound picture, by its place in X, in no set order.

        Pictures that another process is measuring are put off, and then found in the cache.
        """
        pictures = self.pictures
        waiting = list(pictures.items()) if indices is None else [(i, pictures[i]) for i in indices]
        n_workers = count_workers(self._n_jobs) if len(waiting) > 1 else 1
        results: dict[int, Any] = {}
        n_to_settle = len(waiting) + len(self.faults)
        progress = tqdm(total=len(waiting), unit="image") if self._verbose else None
        for is_last_round in (False, True):
            run_chunk = partial(_run_chunk, task, self._reading_key, is_last_round)
            with closing(run_tasks(run_chunk, _chunks(waiting, n_workers), n_workers)) as outcomes:
                for outcome in outcomes:
                    for index, result in outcome:
                        if isinstance(result, Exception):
                            self.reject(index, result)
                        else:
                            results[index] = result
                    if progress is not None:
                        progress.update(len(outcome))
            if len(results) + len(self.faults) == n_to_settle:
                break
            waiting = [(i, picture) for i, picture in waiting if i in pictures and i not in results]
        if progress is not None:
            progress.close()
        return results


def batch_of_one(image: Any, reading: Reading) -> Batch:
    """Read one image of any form. Its ``pictures[0].pixel_size`` is as it was stated."""
    cache = Measurements()
    try:
        picture = LazyPicture(image, reading).open(reading.key())
        (facts,) = find_facts([picture], cache)
        if isinstance(facts, Exception):
            raise facts
    except ValueError as error:
        if str(error).startswith("Cannot read "):
            raise
        raise ValueError(f"The image cannot be measured: {cause_of(error)}") from error
    return Batch([picture], facts, cache)


def _chunks(pictures: Chunk, n_workers: int) -> Iterator[Chunk]:
    enough: float = _CHUNK_BYTES
    if n_workers > 1:
        total = sum(picture.nbytes for _, picture in pictures)
        enough = min(enough, total / (_CHUNKS_PER_WORKER * n_workers))
    first = n_bytes = 0
    for last, (_, picture) in enumerate(pictures, start=1):
        n_bytes += picture.nbytes
        if n_bytes >= enough or last - first == _CHUNK_PICTURES or last == len(pictures):
            yield pictures[first:last]
            first, n_bytes = last, 0


def _run_chunk(task: Task, reading_key: bytes, wait: bool, chunk: Chunk) -> list[tuple[int, Any]]:
    outcome: list[tuple[int, Any]] = []
    indices, opened = [], []
    for index, picture in chunk:
        try:
            opened.append(picture.open(reading_key))
            indices.append(index)
        except Exception as error:
            outcome.append((index, error))
    with open_measurements() as cache:
        if cache.is_shared:
            patience = _PATIENCE + _PATIENCE_PER_BYTE * sum(p.nbytes for p in opened) if wait else 0
            claimed = cache.claim([p.key for p in opened], time.monotonic() + patience)
            if not wait:
                indices, opened = list(compress(indices, claimed)), list(compress(opened, claimed))
        if opened:
            outcome += zip(indices, task(opened, cache), strict=True)
    return outcome
