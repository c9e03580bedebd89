"""The part of the cache that processes share: an SQLite file of bounded size.

Entries are plain numbers with a checksum, so one that is damaged, or from another version, is
simply not found. Whatever goes wrong with the file costs only time.
"""

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from math import prod
from pathlib import Path
from random import Random

import numpy as np
import psutil
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from skfractal._runtime import lock_that_survives_fork

Entry = bytes | tuple[np.ndarray, ...]

_LOCK = lock_that_survives_fork()
_ALIGNMENT = 16
_PAGE_BYTES = 2**14
_TIMEOUT, _PAUSE = 1.0, 30.0  # seconds to wait for a stalled writer, and then to go without
_EVICTED_AT_ONCE = 2**58  # a thirty-second of all the hashes
_SETUP = """
    PRAGMA page_size = {}; PRAGMA max_page_count = {};
    PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA secure_delete = OFF;
    CREATE TABLE IF NOT EXISTS entries (hash INTEGER PRIMARY KEY, checksum BLOB, value BLOB);
    CREATE TABLE IF NOT EXISTS claims (hash INTEGER PRIMARY KEY, pid INTEGER);
    BEGIN {};
"""
_PAGES_USED = "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count"


class Store:
    """A file of entries, and of claims that say which process is at work on which image.

    It is open only during an operation, so threads and forks never share a connection.
    """

    def __init__(self, path: Path, size: int) -> None:
        self._path, self._size, self._paused_until = path, size, 0.0

    def create(self) -> os.stat_result:
        """Make the file and its folder if need be, and return its status."""
        if not os.path.lexists(self._path):
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._path.touch(0o600)
        return private_status(self._path)

    def get(self, keys: list[bytes]) -> dict[bytes, Entry]:
        query = "SELECT checksum, CAST(value AS BLOB) FROM entries WHERE hash = ? AND value NOTNULL"
        found = {}
        with self._recovering(), self._transaction("DEFERRED") as database:
            for key in keys:
                for checksum, value in database.execute(query, [_hash(key)]):
                    if checksum == _checksum(key, value):
                        found[key] = _unpack(value)
        return found

    def put(self, entries: dict[bytes, Entry]) -> None:
        """Add entries. If there is no room, others leave at random."""
        values = {key: _pack(entry) for key, entry in entries.items()}
        rows = [(_hash(key), _checksum(key, value), value) for key, value in values.items()]
        most_pages = (self._size - 2 * sum(map(len, values.values()))) // _PAGE_BYTES - 2
        with self._recovering(), self._transaction() as database:
            for first in Random().sample(range(0, 2**63, _EVICTED_AT_ONCE), 32):
                if most_pages < 0 or database.execute(_PAGES_USED).fetchone()[0] <= most_pages:
                    break
                hashes = first, first + _EVICTED_AT_ONCE - 1
                database.execute("DELETE FROM entries WHERE hash BETWEEN ? AND ?", hashes)
            database.executemany("REPLACE INTO entries VALUES (?, ?, ?)", rows)

    def claim(self, keys: list[bytes], *, force: bool = False) -> bool:
        """Claim all the keys, or none if another process that is still alive has one of them."""
        query = "SELECT pid & 0x7FFFFFFF FROM claims WHERE hash = ? AND pid != ?"
        claims = [(_hash(key), os.getpid()) for key in keys]
        with self._recovering(), self._transaction() as database:
            others = {pid for claim in claims for (pid,) in database.execute(query, claim)}
            if not force and any(map(psutil.pid_exists, others)):
                return False
            database.executemany("REPLACE INTO claims VALUES (?, ?)", claims)
        return True

    def release_claims(self) -> None:
        with self._recovering(), self._transaction() as database:
            database.execute("DELETE FROM claims WHERE pid = ?", [os.getpid()])

    @contextmanager
    def _transaction(self, mode: str = "IMMEDIATE") -> Iterator[sqlite3.Connection]:
        if time.monotonic() < self._paused_until:
            raise TimeoutError("another process has stalled while writing")
        if self.create().st_size > self._size:
            raise ValueError("the file is larger than the cache may now be")
        with closing(sqlite3.connect(self._path, _TIMEOUT, isolation_level=None)) as database:
            database.executescript(_SETUP.format(_PAGE_BYTES, self._size // _PAGE_BYTES or 1, mode))
            yield database
            database.commit()

    @contextmanager
    def _recovering(self) -> Iterator[None]:
        """Give up an operation that fails, and start the file afresh if it is damaged."""
        with _LOCK, suppress(OSError):
            try:
                yield
            except (sqlite3.Error, ValueError) as error:
                code = getattr(error, "sqlite_errorcode", None)
                if code == sqlite3.SQLITE_BUSY:
                    self._paused_until = time.monotonic() + _PAUSE
                elif code != sqlite3.SQLITE_FULL:
                    self._path.unlink()


def private_status(path: Path) -> os.stat_result:
    """Return the status of a file or folder, unless somebody else could have written it."""
    status = path.lstat()
    if os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
        raise PermissionError(f"other users can write to {path}")
    return status


def _pack(entry: Entry) -> bytes:
    """Write a line that lists the arrays, and then their values. Plain bytes get an empty line."""
    if isinstance(entry, bytes):
        return b"\n" + entry
    layouts = json.dumps([(array.dtype.str, array.shape) for array in entry]).encode() + b"\n"
    parts = [layouts, *(array.tobytes() for array in entry)]
    return b"".join(piece for part in parts for piece in (part, bytes(-len(part) % _ALIGNMENT)))


def _unpack(value: bytes) -> Entry:
    end = value.index(b"\n") + 1
    if end == 1:
        return value[1:]
    arrays = []
    for dtype, shape in json.loads(value[:end]):
        start = end + -end % _ALIGNMENT
        arrays.append(np.frombuffer(value, dtype, prod(shape), start).reshape(shape))
        end = start + arrays[-1].nbytes
    return tuple(arrays)


def _hash(key: bytes) -> int:
    return xxh3_64_intdigest(key, _version_seed()) >> 1  # SQLite's integers are signed


def _checksum(key: bytes, value: bytes) -> bytes:
    return xxh3_64_digest(value, xxh3_64_intdigest(key, _version_seed() ^ 1))


@cache
def _version_seed() -> int:
    """Hash the package's source, which tells apart even two commits of one version."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return xxh3_64_intdigest(b"".join(file.read_bytes() for file in files))
