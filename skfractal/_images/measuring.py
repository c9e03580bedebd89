"""Measure one chunk of images, taking from the cache whatever has been measured before."""

import json
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from skfractal._images.faults import Fault
from skfractal._images.keys import settings_key
from skfractal._images.reading import Source, load_alike
from skfractal._images.stacking import Layout
from skfractal._kernels.chunks import group_by_key
from skfractal._kernels.stack import Stack, frozen, refuse
from skfractal._runtime.cache import CACHE, Shelf
from skfractal._runtime.store import Entry, Store

Piece = tuple[np.ndarray, ...]
"""What a scan found in one image, or in several that follow each other."""


class Scan(NamedTuple):
    """The costly pass over the pixels: ``function(stack, *settings)``, which returns pieces."""

    function: Callable[..., Iterable[Iterable[np.ndarray]]]
    settings: tuple = ()
    is_stored: bool = True
    """Whether the pieces are cached, for all measurements to share. There is then one an image."""


class Measurement(NamedTuple):
    """How to make a row of numbers for each image of a stack.

    Without a plan, the rows are ``columns(stack, *settings)``. With one, ``plan(shape, *settings)``
    lists the scans for images of a shape, and the rows are ``columns(found, shape, *settings)``,
    where ``found`` maps each scan to its pieces. Those not stored may come as an iterator.

    The functions are plain ones, which see nothing but their arguments. So the frozen settings are
    a complete key for the cache, and no row can be stale.
    """

    columns: Callable[..., np.ndarray]
    settings: tuple = ()
    plan: Callable[..., Iterable[Scan]] | None = None

    def key(self) -> bytes:
        return settings_key(self.columns, self.plan, *self.settings)


class NeedsPixels(Exception):
    """What is cached is not enough, and the chunk may not yet read its images."""


class Chunk:
    """A few open images. One that turns out to be at fault is moved to ``faults``."""

    def __init__(self, sources: list[Source], keeps_bands: bool) -> None:
        self.sources, self._keeps_bands = sources, keeps_bands
        self.store: Store | None = None
        self.may_read = True
        self.made: dict[bytes, Entry] = {}
        """What it has added to the cache, for the store to get as well."""
        self.faults: dict[int, Fault] = {}
        self._last_stack: tuple[list[Source], Stack] | None = None

    def by_layout(self, sources: list[Source]) -> dict[Layout, list[Source]]:
        """Group images by their layout, for which they are read only if it is not in the cache."""
        if unknown := [source for source in sources if source.layout is None]:
            self._find_layouts(unknown)
            sources = [source for source in sources if source.layout is not None]
        return group_by_key(sources, [source.layout for source in sources])  # type: ignore[misc]

    def sound(self) -> list[Source]:
        """Return the images that have not been set aside."""
        return [source for source in self.sources if source.index not in self.faults]

    def set_aside(self, source: Source, error: Exception) -> None:
        self.faults[source.index] = Fault(source.index, source.image, error)

    def rows(self, measurement: Measurement, sources: list[Source]) -> dict[int, bytes]:
        """Return the row of each sound image, as the bytes of its floats, by its place in X."""
        name = measurement.key()
        found = self._get([name + source.key for source in sources])
        rows: dict = {each.index: row for each, row in zip(sources, found, strict=True) if row}
        missing = [source for source in sources if source.index not in rows]
        waiting = list(self.by_layout(missing).values())
        while waiting:
            alike = waiting.pop()
            try:
                table = self._table(measurement, alike)
            except (ValueError, OSError) as error:
                blamed, others = _blame(alike, error)
                waiting += others
                for source in blamed:  # too little may be left inside what was taken for a margin
                    if whole := source.with_margin_kept():
                        rows |= self.rows(measurement, [whole])
                    else:
                        self.set_aside(source, error)
                continue
            made = table.view(f"V{table[0].nbytes}").ravel().tolist()
            self._put([name + each.key for each in alike], made)
            rows.update(zip([each.index for each in alike], made, strict=True))
        return rows

    def results(self, function: Callable[[Stack], object], sources: list[Source]) -> dict:
        """Return what a function makes of each sound image, by its place in X."""
        results = {}
        for source in sources:
            try:
                results[source.index] = function(self.stack([source]))
            except (ValueError, OSError) as error:
                self.set_aside(source, error)
        return results

    def stack(self, sources: list[Source]) -> Stack:
        """Read images of one layout, and join them."""
        if not self.may_read:
            raise NeedsPixels
        if self._last_stack is None or self._last_stack[0] != sources:
            stack = load_alike(sources)
            self._last_stack = sources, stack if self._keeps_bands else stack.grey()
        return self._last_stack[1]

    def _get(self, keys: list[bytes]) -> list:
        """Return the entry of each key, from memory or else from the store, or None."""
        entries = CACHE.get(Shelf.MEASUREMENTS, keys)
        if self.store is None or None not in entries:
            return entries
        found = dict(zip(keys, entries, strict=True))
        stored = self.store.get([key for key, entry in found.items() if entry is None])
        CACHE.put(Shelf.MEASUREMENTS, stored)
        return list(map((found | stored).get, keys))

    def _put(self, keys: list[bytes], entries: Iterable[Entry]) -> None:
        made = dict(zip(keys, entries, strict=True))
        CACHE.put(Shelf.MEASUREMENTS, made)
        if self.store is not None:
            self.made |= made

    def _find_layouts(self, sources: list[Source]) -> None:
        keys = {each: b"layout" + each.key for each in sources if not each.is_quick_to_load}
        for source, stored in zip(keys, self._get(list(keys.values())), strict=True):
            source.layout = stored and _parse_layout(stored)
        unread = [source for source in sources if source.layout is None]
        if unread and not self.may_read:
            raise NeedsPixels
        for source in unread:
            try:
                source.load()
            except Exception as error:
                self.set_aside(source, error)
        if read := [source for source in unread if source.layout and source in keys]:
            self._put([keys[each] for each in read], [_layout_text(each.layout) for each in read])

    def _table(self, measurement: Measurement, alike: list[Source]) -> np.ndarray:
        columns, settings, plan = measurement
        if plan is None:
            table = columns(self.stack(alike), *settings)
        else:
            shape = alike[0].layout.shape  # type: ignore[union-attr]
            found = {}
            for scan in plan(shape, *settings):
                found[scan] = self._pieces(scan, alike)
            table = columns(found, shape, *settings)
        table = np.ascontiguousarray(table, np.float64)
        refuse(
            ~np.isfinite(table).all(axis=1), "its values are too extreme to give finite features"
        )
        return table

    def _pieces(self, scan: Scan, alike: list[Source]) -> Iterable:
        if not scan.is_stored:
            return scan.function(self.stack(alike), *scan.settings)
        name = settings_key(scan.function, *scan.settings)
        keys = [name + source.key for source in alike]
        pieces = self._get(keys)
        if missing := [place for place, piece in enumerate(pieces) if piece is None]:
            stack = self.stack([alike[place] for place in missing])
            made = list(scan.function(stack, *scan.settings))
            new = [tuple(map(_own_copy, arrays)) for arrays in made]
            self._put([keys[place] for place in missing], new)
            for place, piece in zip(missing, new, strict=True):
                pieces[place] = piece
        return pieces


def _blame(alike: list[Source], error: Exception) -> tuple[list[Source], list[list[Source]]]:
    """Return the images that an error names, and groups to try again: halves, if it names none."""
    at_fault = [True] if len(alike) == 1 else getattr(error, "at_fault", None)
    if at_fault is None or len(at_fault) != len(alike):
        return [], [alike[len(alike) // 2 :], alike[: len(alike) // 2]]
    others = list(compress(alike, np.logical_not(at_fault)))
    return list(compress(alike, at_fault)), [others] if others else []


def _own_copy(array: np.ndarray) -> np.ndarray:
    """Detach a view from the array of its whole stack, which the cache would keep alive unseen."""
    array = np.asarray(array)
    is_part = array.base is not None and getattr(array.base, "nbytes", None) != array.nbytes
    return frozen(array.copy() if is_part else array).reshape(array.shape)


@lru_cache(maxsize=256)
def _layout_text(layout: Layout) -> bytes:
    return json.dumps(layout).encode()


@lru_cache(maxsize=256)
def _parse_layout(stored: bytes) -> Layout:
    shape, *others = json.loads(stored)
    return Layout(tuple(shape), *others)
