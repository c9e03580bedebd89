"""An image file or its bytes, parsed, hashed and decoded only as often as it changes."""

import os
import time
from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple, TypeVar

import xxhash

from skfractal._raster import Raster
from skfractal._runtime.cache import CACHE, Shelf
from skfractal.io._checks import Crop
from skfractal.io._read import decode, read_header, sidecar_path

T = TypeVar("T")

# File systems stamp times as coarsely as this, so a younger file may change and keep its stamps.
_SETTLING_NS = 2_500_000_000


class FileStamp(NamedTuple):
    """What the file system says of a file without opening it."""

    path: str
    inode: int
    size: int
    modified: int
    changed: int

    @property
    def is_settled(self) -> bool:
        """Whether any further change to the file is sure to show in its stamp."""
        return time.time_ns() - max(self.modified, self.changed) > _SETTLING_NS


def file_stamp(path: str) -> FileStamp:
    status = os.stat(path)  # noqa: PTH116 - building a Path takes longer than the call
    return FileStamp(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def file_key(path: str) -> bytes:
    digest = xxhash.xxh3_128()
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - as for the stamp
        while part := file.read(2**16):  # hashlib's larger buffer costs more than a small file
            digest.update(part)
    return digest.digest()


class ImageFile:
    """A file whose header has been checked."""

    def __init__(self, source: str | bytes, page: int | None, volume: bool) -> None:
        self.source, self._page, self._volume = source, page, volume
        self._stamp: FileStamp | None = None
        self._digest, self._is_cached = b"", False
        self._read_header()

    def key(self) -> bytes:
        """Identify the file's content, which may have changed since it was checked."""
        self._is_cached = True
        if isinstance(self.source, str):
            if file_stamp(self.source) != self._stamp:
                self._read_header()
            self._digest = self._remember("digest", partial(file_key, self.source))
        return self._digest + b"%d" % self.header.bar_height  # which may come from a sidecar

    def decode(self, crop: Crop, shelf: Shelf) -> Raster:
        """Return the pixels, from the cache if ``key`` has been called."""
        if not self._is_cached:
            return self._decode(crop)
        key = self._digest, self.header.bar_height, crop, self._page, self._volume
        return CACHE.fetch(shelf, key, partial(self._decode, crop))

    def _read_header(self) -> None:
        read = partial(read_header, self.source, self._page, self._volume)
        if isinstance(self.source, bytes):
            self._digest = xxhash.xxh3_128_digest(self.source)
            name = "header", self._digest, self._page, self._volume
            self.header = CACHE.fetch(Shelf.MEASUREMENTS, name, read)
            return
        self._stamp, beside = file_stamp(self.source), sidecar_path(self.source)
        sidecar = None if beside is None else file_stamp(beside)
        if sidecar is None or sidecar.is_settled:
            self.header = self._remember(("header", sidecar, self._page, self._volume), read)
        else:
            self.header = read()

    def _remember(self, name: Hashable, compute: Callable[[], T]) -> T:
        if self._stamp is None or not self._stamp.is_settled:
            return compute()
        return CACHE.fetch(Shelf.MEASUREMENTS, (name, self._stamp), compute)

    def _decode(self, crop: Crop) -> Raster:
        raster = decode(self.source, self.header, crop)
        if isinstance(self.source, str) and file_stamp(self.source) != self._stamp:
            raise ValueError("the file changed while it was being read")
        return raster
