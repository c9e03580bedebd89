"""Take a collection through its measurement in chunks, so that memory stays flat."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from skfractal._images.faults import Fault
from skfractal._images.measuring import Chunk, Measurement, NeedsPixels
from skfractal._images.picture import Picture
from skfractal._images.reading import Reading, Source
from skfractal._images.stacking import Layout
from skfractal._kernels.stack import Stack
from skfractal._raster import PixelSize
from skfractal._runtime.cache import CACHE
from skfractal._runtime.parallel import count_workers, run_tasks
from skfractal._runtime.store import Store

# A chunk is long enough to hide the cost of a call, and short enough for the processor's cache.
_CHUNK_BYTES = 2**20
_CHUNK_IMAGES = 512
_CHUNKS_PER_WORKER = 4
# How long to wait for another process, in seconds, before doing its work again.
_PATIENCE, _PATIENCE_PER_BYTE = 5.0, 1e-7
_POLL = 0.002
_PATCH_BYTES = 2**14  # arrays up to this size are measured sooner than workers could share them


class Job(NamedTuple):
    """What to find for each image. All of it is found while the image is in memory."""

    layout: bool = False
    measurement: Measurement | None = None
    provisional: Measurement | None = None
    """A further measurement, whose errors are ignored since its settings may yet change."""
    function: Callable[[Stack], object] | None = None
    """Applied to each image, as a stack of one. Its results are not cached."""


class Found(NamedTuple):
    """The results of a job, each by its image's place in X. Images at fault have none."""

    layouts: dict[int, Layout]
    rows: dict[int, bytes]
    provisional_rows: dict[int, bytes]
    results: dict


Outcome = tuple[Found, dict[int, Fault]]


class Runner:
    """The images of one call. Those in a list are all checked before any long work."""

    def __init__(
        self,
        images: Iterable[object],
        reading: Reading,
        *,
        fits: bool = False,
        skip_faults: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.images, self._reading = images, reading
        self._skip_faults, self._verbose = skip_faults, verbose
        self._has_patches = not (reading.function or reading.normalization or reading.pixel_size)
        self.n_images = len(images) if isinstance(images, Sequence) else 0
        """For an iterator, how many it has given so far."""
        CACHE.start_call(fits=fits and self.n_images != 1)  # one image is a request, not a search
        self._n_workers = 1 if self.n_images == 1 else count_workers(n_jobs)
        self.faults: dict[int, Fault] = {}
        self.pixel_sizes: dict[int, PixelSize] = {}
        """Of the images that state one."""
        self._held: dict[int, Source] = {}
        if isinstance(images, list):
            self._held = {source.index: source for source in self._checked(enumerate(images))}

    def sources(self, places: Iterable[int] | None = None) -> Iterator[Source]:
        """Yield the images that have shown no fault: all, or those at some places in X."""
        if not isinstance(self.images, Sequence):
            yield from self._checked(enumerate(self.images))
            return
        for place in range(self.n_images) if places is None else places:
            if source := self._held.get(place):
                yield source
            elif place not in self.faults:
                yield from self._checked([(place, self.images[place])])

    def hold_first_chunks(self) -> list[int]:
        """Keep the first few images in memory from one job to the next; return their places."""
        chunks = islice(self._chunks(self.sources()), self._n_workers)
        first = {source.index: source for chunk in chunks for source in chunk}
        self._held |= first
        return list(first)

    def reject(self, fault: Fault) -> None:
        """Raise an image's fault, or set the image aside if the user has asked for that."""
        if not self._skip_faults or isinstance(fault.error, MemoryError):
            fault.raise_error()
        # Neither the error's frames nor the image should keep pixels alive.
        fault.error.__traceback__ = None
        is_named = not hasattr(fault.image, "shape") or isinstance(fault.image, Picture)
        self.faults[fault.place] = fault if is_named else fault._replace(image=None)
        self._held.pop(fault.place, None)
        self.pixel_sizes.pop(fault.place, None)

    def image(self, place: int) -> object:
        """Return an image of X, if X can still give it."""
        return self.images[place] if isinstance(self.images, Sequence) else None

    def run(self, job: Job, places: Iterable[int] | None = None, *, keep: bool = False) -> Found:
        """Do a job on all the images or on some. With ``keep``, their pixels stay in memory."""
        total = Found({}, {}, {}, {})
        for found in self.stream(job, places, keep=keep):
            total.layouts.update(found.layouts)
            total.rows.update(found.rows)
            total.provisional_rows.update(found.provisional_rows)
            total.results.update(found.results)
        return total

    def stream(
        self, job: Job, places: Iterable[int] | None = None, *, keep: bool = False
    ) -> Iterator[Found]:
        """Yield the results of one chunk at a time, in no set order.

        Images that another process is measuring are put off, and then found in the cache.
        """
        shows_progress = self._verbose and not keep
        progress = tqdm(total=self.n_images or None, unit="image") if shows_progress else None
        waiting = self.sources(places)
        for waits in (not isinstance(self.images, Sequence), True):
            task = partial(_run_chunk, job, self._reading, waits, keep)
            put_off: list[int] = []
            chunks = self._chunks(waiting)
            for found, faults, busy, n_done in run_tasks(task, chunks, self._n_workers):
                for place in sorted(faults):
                    self.reject(faults[place])
                put_off += busy
                if progress is not None:
                    progress.update(n_done)
                yield found
            if not put_off:
                break
            waiting = self.sources(put_off)
        if progress is not None:
            progress.close()
        if not self.n_images:
            raise ValueError("X is empty; it needs at least one image")

    def _checked(self, images: Iterable[tuple[int, object]]) -> Iterator[Source]:
        reading, has_patches = self._reading, self._has_patches
        for place, image in images:
            if place >= self.n_images:
                self.n_images = place + 1
            try:
                is_patch = has_patches and type(image) is np.ndarray
                source = Source.of_patch(place, image, reading) if is_patch else None  # type: ignore[arg-type]
                source = source or Source(place, image, reading)
            except (ValueError, OSError, TypeError) as error:
                self.reject(Fault(place, image, error))
                continue
            if source.pixel_size is not None:
                self.pixel_sizes[place] = source.pixel_size
            yield source

    def _chunks(self, sources: Iterable[Source]) -> Iterator[list[Source]]:
        most = _CHUNK_IMAGES
        if self._n_workers > 1 and isinstance(self.images, Sequence):
            most = min(most, -(-self.n_images // (_CHUNKS_PER_WORKER * self._n_workers)))
        chunk, n_bytes = [], 0
        for source in sources:
            chunk.append(source)
            n_bytes += source.nbytes
            if n_bytes >= _CHUNK_BYTES or len(chunk) == most:
                yield chunk
                chunk, n_bytes = [], 0
        if chunk:
            yield chunk


def as_table(rows: Iterable[bytes]) -> np.ndarray:
    """Join rows into a table that the caller may change."""
    rows = list(rows)
    return np.frombuffer(bytearray().join(rows)).reshape(len(rows), -1)


def _run_chunk(
    job: Job, reading: Reading, waits: bool, keep: bool, sources: list[Source]
) -> tuple[Found, dict[int, Fault], list[int], int]:
    """Return the results, the faults, the places that were put off, and how many were done."""
    is_patches = sources[0].file is None and sources[0].nbytes <= _PATCH_BYTES
    store = None if is_patches and not CACHE.settings.folder else CACHE.store()
    chunk, reading_key = Chunk([], reading.keeps_bands), reading.key()
    for source in sources:
        try:
            if not source.key:
                source.open(reading_key)
            chunk.sources.append(source)
        except Exception as error:
            chunk.set_aside(source, error)
    # What a job's function returns is never cached, so waiting for others would gain nothing.
    if store is not None and job.function is None:
        outcome = _share_job(job, chunk, store, waits, keep)
    else:
        outcome = _do_job(job, chunk)
    if not keep:
        for source in sources:
            source.close()
    if outcome is None:
        return Found({}, {}, {}, {}), {}, [source.index for source in sources], 0
    return *outcome, [], len(sources)


def _share_job(job: Job, chunk: Chunk, store: Store, waits: bool, keep: bool) -> Outcome | None:
    """Do a job from memory, or from the store, or else claim its images and read them.

    Return None if it is put off, because another process has claimed them.
    """
    chunk.may_read = False
    with suppress(NeedsPixels):
        return _do_job(job, chunk)
    chunk.store = store
    if not CACHE.adds_to_store:
        chunk.may_read = True
        return _do_job(job, chunk)
    patience = _PATIENCE + _PATIENCE_PER_BYTE * sum(each.nbytes for each in chunk.sources)
    keys, deadline = [source.key for source in chunk.sources], time.monotonic() + patience
    while True:
        with suppress(NeedsPixels):
            return _do_job(job, chunk)
        if store.claim(keys, force=time.monotonic() > deadline):
            break
        if not waits:
            return None
        time.sleep(_POLL)
    chunk.may_read = True
    try:
        return _do_job(job, chunk)
    finally:
        store.put(chunk.made)
        if not keep:  # kept pixels are about to be measured here
            store.release_claims()


def _do_job(job: Job, chunk: Chunk) -> Outcome:
    found = Found({}, {}, {}, {})
    if job.measurement is not None:
        found.rows.update(chunk.rows(job.measurement, chunk.sound()))
    if job.layout or job.function:
        for layout, alike in chunk.by_layout(chunk.sound()).items():
            found.layouts.update(dict.fromkeys([source.index for source in alike], layout))
            if job.function is not None:
                found.results.update(chunk.results(job.function, alike))
    faults = chunk.faults
    if job.provisional is not None:
        chunk.faults = dict(faults)
        try:
            found.provisional_rows.update(chunk.rows(job.provisional, chunk.sound()))
        finally:
            chunk.faults = faults
    return found, faults
