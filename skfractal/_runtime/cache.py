"""The cache, through which refitting an estimator, in any process, repeats no work.

Each process has entries in its own memory. Workers also share a ``Store``, in a private temporary
folder that is named after their parent. The parent writes its settings there, for them to follow.
"""

import atexit
import json
import os
import warnings
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from enum import IntEnum
from functools import lru_cache
from hashlib import sha256
from multiprocessing import active_children, current_process, parent_process
from pathlib import Path
from random import Random
from shutil import rmtree
from tempfile import gettempdir
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

import numpy as np
import psutil
from cachetools import RRCache

from skfractal._parameters import check_number
from skfractal._runtime import lock_that_survives_fork
from skfractal._runtime.store import Store, private_status

T = TypeVar("T")

DEFAULT_SIZE = 2**30
# joblib restarts a worker that grows by 300 MB. Its measurements are in the store anyway.
_MOST_IN_A_WORKER = 2**27
# Until a fit follows them, calls keep only so many bytes, or else what the latest few added.
_MOST_WITHOUT_A_FIT, _LATEST_CALLS = 2**25, 2
_SCORING_CALLS = 16  # so soon after a fit, a worker is in a search and not serving requests
_OVERHEAD = 400  # bytes, for a key and its places in the tables, or for an array's header
_RESERVED_SHARES = 0.0, 0.375, 0.625  # of each shelf
_FILE_NAME = "skfractal.cache"
_CHOOSE = Random(0).choice  # not from the user's own random numbers
_LOCK = lock_that_survives_fork()


class Shelf(IntEnum):
    """What an entry holds, from the least worth keeping, byte for byte, to the most."""

    DECODED = 0
    """A file's pixels before they are resampled or normalised."""
    PIXELS = 1
    MEASUREMENTS = 2


class Settings(NamedTuple):
    """What a user has said about the cache."""

    size: int
    folder: str | None
    author: int = 0
    """The process that last changed them, if any has."""
    generation: str = "first"
    """New with each change, so that workers notice it."""


class Cache:
    """Shelves that share one budget of bytes; each may borrow what the others leave unused.

    Entries leave at random. A search scans its images in order again and again, and evicting the
    least recently used would always drop just the one that is needed next.
    """

    def __init__(self, settings: Settings) -> None:
        self._followed, self._owner = settings, os.getpid()  # whose temporary folder is in use
        self._n_calls_since_fit, self._n_calls = _SCORING_CALLS, 0
        self._restart(settings)

    def _restart(self, settings: Settings) -> None:
        with _LOCK:
            self.settings, self.size = settings, settings.size
            self._shelves: list[RRCache] = [RRCache(self.size, _CHOOSE, _size_of) for _ in Shelf]
            # The number of a call, and the shelf, keys and bytes of entries that it added.
            self._since_fit: deque[tuple[int, Shelf, list[Hashable], float]] = deque()
            self._n_bytes_since_fit = 0.0

    @property
    def n_bytes(self) -> float:
        return sum([shelf.currsize for shelf in self._shelves])

    @property
    def is_in_search(self) -> bool:
        return self._n_calls_since_fit < _SCORING_CALLS

    @property
    def adds_to_store(self) -> bool:
        return self._owner != os.getpid() or self.settings.folder is not None

    def get(self, shelf: Shelf, keys: Iterable[Hashable]) -> list[Any]:
        """Return the entry of each key, or None."""
        with _LOCK:
            return list(map(self._shelves[shelf].get, keys))

    def put(self, shelf: Shelf, entries: dict) -> None:
        with _LOCK:
            held, n_bytes_before = self._shelves[shelf], self._shelves[shelf].currsize
            with suppress(ValueError):  # an entry is larger than the whole cache
                held.update(entries)
            if self._n_calls_since_fit and (n_bytes := held.currsize - n_bytes_before):
                self._since_fit.append((self._n_calls, shelf, list(entries), n_bytes))
                self._n_bytes_since_fit += n_bytes
            while self.n_bytes > self.size:
                shares = zip(self._shelves, _RESERVED_SHARES, strict=True)
                next(each for each, share in shares if each.currsize > share * self.size).popitem()

    def fetch(self, shelf: Shelf, key: Hashable, compute: Callable[[], T]) -> T:
        """Return what is stored under ``key``, computing and storing it if need be."""
        (entry,) = self.get(shelf, [key])
        if entry is None:
            self.put(shelf, {key: (entry := compute())})
        return entry

    def start_call(self, *, fits: bool) -> None:
        """Catch up with the parent process, and drop what old requests to a service have left."""
        _sweep()
        if parent := parent_process():
            with suppress(OSError, ValueError, TypeError):
                private_status(folder := _temporary_folder(parent.pid))
                self.follow(Settings(*json.loads((folder / "settings.json").read_bytes())))
        self._owner = self.settings.author or (parent and parent.pid) or os.getpid()
        if self._owner != os.getpid():
            self.size = min(self.size, _MOST_IN_A_WORKER)
        with _LOCK:
            self._n_calls_since_fit = 0 if fits else self._n_calls_since_fit + 1
            if fits:
                self._since_fit, self._n_bytes_since_fit = deque(), 0.0
            elif self._since_fit:  # only calls that add something are counted
                self._n_calls = self._since_fit[-1][0] + 1
            while (
                self._n_bytes_since_fit > _MOST_WITHOUT_A_FIT
                and self._since_fit[0][0] < self._n_calls - _LATEST_CALLS
            ):
                _, shelf, keys, n_bytes = self._since_fit.popleft()
                self._n_bytes_since_fit -= n_bytes
                for key in keys:
                    self._shelves[shelf].pop(key, None)

    def store(self) -> Store | None:
        """Return where to look for what other processes have measured."""
        size, folder, *_ = self.settings
        if size and folder:
            return _store_in(folder, size)
        with suppress(OSError):  # there is no temporary folder
            if size and self.is_in_search:
                path = _temporary_folder(self._owner)
                if self._owner != os.getpid() or (path / _FILE_NAME).exists():
                    return _store_in(_make_private(path), size)
        return None

    def follow(self, settings: Settings) -> None:
        """Take over the settings of the program that this process works for, if they are new."""
        if settings != self._followed:
            self._followed = settings
            self._restart(settings)

    def change(self, **changes: Any) -> None:
        """Start afresh, and tell the workers. A worker that does so goes its own way."""
        self.start_call(fits=False)
        self._restart(self.settings._replace(**changes, author=os.getpid(), generation=uuid4().hex))
        with suppress(OSError):
            rmtree(folder := _temporary_folder(os.getpid()), ignore_errors=True)
            if changes or active_children():
                (_make_private(folder) / "settings.json").write_text(json.dumps(self.settings))


def _size_of(entry: object) -> int:
    if type(entry) is bytes:
        return len(entry) + _OVERHEAD
    parts = entry if isinstance(entry, tuple) else [entry]
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    masks = [array.mask for array in arrays if hasattr(array, "mask")]
    return sum(array.nbytes + _OVERHEAD for array in arrays + masks) + 4 * _OVERHEAD


@lru_cache(maxsize=4)
def _temporary_folder(pid: int | None) -> Path:
    """Name a program's folder. Only its own workers inherit the random key that goes into it."""
    digest = sha256(b"skfractal" + current_process().authkey).hexdigest()[:16]
    return Path(gettempdir(), f"skfractal-cache-{pid}-{digest}")


def _make_private(folder: Path) -> Path:
    folder.mkdir(0o700, exist_ok=True)
    private_status(folder)
    return folder


@lru_cache(maxsize=1)
def _store_in(folder: str | Path, size: int) -> Store:
    return Store(Path(folder, _FILE_NAME), size)


@atexit.register
def _remove_own_folder() -> None:
    with suppress(OSError):
        rmtree(_temporary_folder(os.getpid()))


@lru_cache(maxsize=1)
def _sweep() -> None:
    """Remove, once, the folders of programs that were killed."""
    with suppress(OSError):
        for folder in Path(gettempdir()).glob("skfractal-cache-*-*"):
            with suppress(OSError, ValueError, OverflowError):
                pid = int(folder.name.split("-")[2])
                is_reused = pid == os.getpid() and folder != _temporary_folder(pid)
                if (is_reused or not psutil.pid_exists(pid)) and private_status(folder):
                    rmtree(folder)


CACHE = Cache(
    Settings(
        int(os.environ.get("SKFRACTAL_CACHE_SIZE", DEFAULT_SIZE)),
        os.environ.get("SKFRACTAL_CACHE_FOLDER") or None,
    )
)


def clear_cache() -> None:
    """Forget the pixels and measurements that this program and its workers have cached.

    No result depends on the cache, so this only frees memory, or lets work be timed cold. A folder
    named with :func:`set_cache_folder` is left as it is.

    Examples
    --------
    >>> import skfractal
    >>> skfractal.clear_cache()
    """
    CACHE.change()


def set_cache_size(n_bytes: int) -> None:
    """Set how much the cache may hold, here and in this program's workers, and empty it.

    Parameters
    ----------
    n_bytes : int
        The bound for each process, and for what they share; 0 turns the cache off. It starts at
        the environment variable ``SKFRACTAL_CACHE_SIZE``, or else at 1 GiB.

    Examples
    --------
    >>> import skfractal
    >>> skfractal.set_cache_size(2**30)
    """
    check_number(n_bytes, "n_bytes", 0)
    CACHE.change(size=int(n_bytes))
    os.environ["SKFRACTAL_CACHE_SIZE"] = str(int(n_bytes))  # processes started later inherit it


def set_cache_folder(folder: str | os.PathLike[str] | None) -> None:
    """Keep measurements in a folder, so that the next run starts warm.

    They go into one private file, no larger than the cache's size, which may be deleted at any
    time. Entries that are damaged, or from another version, are not used.

    Parameters
    ----------
    folder : path or None
        None keeps nothing after the program ends. It starts at the environment variable
        ``SKFRACTAL_CACHE_FOLDER``, or else at None.

    Examples
    --------
    >>> import tempfile, skfractal
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     skfractal.set_cache_folder(folder)
    ...     skfractal.set_cache_folder(None)
    """
    path = None if folder is None else str(Path(folder).expanduser().resolve())
    CACHE.change(folder=path)
    os.environ["SKFRACTAL_CACHE_FOLDER"] = path or ""
    if path is not None:
        try:
            _store_in(path, CACHE.size).create()
        except OSError as error:
            warnings.warn(f"Measurements cannot be kept in {path}: {error}", stacklevel=2)
