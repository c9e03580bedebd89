"""Pictures of one shape, which are measured together and remembered one by one."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from skfractal._images.pixels import Facts, stack_grey, stack_values
from skfractal._images.reading import LazyPicture
from skfractal._kernels.chunks import group_by_key, measure_part
from skfractal._kernels.stack import Stack, frozen, refuse
from skfractal._runtime.cache import Measurements
from skfractal._runtime.keys import settings_key


class Measurement(NamedTuple):
    """``function(batch, *settings)``, which returns a row for each picture.

    The function is a plain one, so it can see nothing but the pictures and these frozen settings.
    They are the key under which its rows are cached, so no row can be stale.
    """

    function: Callable[..., np.ndarray]
    settings: tuple[Any, ...] = ()

    def key(self) -> bytes:
        return settings_key(self.function, *self.settings)


class Batch:
    """Pictures with equal facts. Their pixels are not read until something asks for them."""

    def __init__(self, pictures: list[LazyPicture], facts: Facts, cache: Measurements) -> None:
        self.pictures, self.facts, self._cache = pictures, facts, cache
        self.shape, self.white, self.n_bands = facts.shape, facts.white, facts.n_bands
        self._values: np.ndarray | None = None
        self._grey: Stack | None = None

    def __len__(self) -> int:
        return len(self.pictures)

    @property
    def grey(self) -> Stack:
        """The brightness of the pictures: colour is weighed into float64."""
        if self._grey is None:
            self._grey = stack_grey(
                [picture.pixels() for picture in self.pictures], self._stacked()
            )
        return self._grey

    @property
    def bands(self) -> np.ndarray | None:
        """(n, height, width, bands), 0 where masked; None if the pictures are grey."""
        return self._stacked() if self.n_bands > 1 else None

    def scan(
        self, function: Callable[..., Iterable[Iterable[np.ndarray]]], *settings: Any
    ) -> list[tuple[np.ndarray, ...]]:
        """Return the arrays that ``function(batch, *settings)`` gives for each picture.

        They are cached, so every estimator that asks for them shares the work on the pixels.
        """
        name = settings_key(function, *settings)
        keys = [name + picture.key for picture in self.pictures]
        found: list[Any] = self._cache.get(keys)
        missing = [index for index, entry in enumerate(found) if entry is None]
        if missing:
            part = np.array(missing)
            scanned = measure_part(
                len(self), part, lambda _: list(function(self.only(missing), *settings))
            )
            for index, arrays in zip(missing, scanned, strict=True):
                found[index] = tuple(map(_own_copy, arrays))
            self._cache.put([(keys[index], found[index]) for index in missing])
        return found

    def only(self, indices: list[int]) -> "Batch":
        """Return some of the pictures, given in rising order."""
        if len(indices) == len(self):
            return self
        return Batch([self.pictures[index] for index in indices], self.facts, self._cache)

    def _stacked(self) -> np.ndarray:
        if self._values is None:
            self._values = stack_values([picture.pixels() for picture in self.pictures])
        return self._values


def find_facts(pictures: list[LazyPicture], cache: Measurements) -> list[Facts | Exception]:
    """Return the facts of each picture, or what is wrong with it."""
    found: list[Facts | Exception] = []
    for picture in pictures:
        try:
            found.append(picture.find_facts(cache))
        except Exception as error:
            found.append(error)
    return found


def find_rows(
    pictures: list[LazyPicture],
    measurement: Measurement,
    cache: Measurements,
    facts: list[Facts | Exception] | None = None,
) -> list[bytes | Exception]:
    """Return the row of each picture as the bytes of its floats, or what is wrong with it."""
    name = measurement.key()
    keys = [name + picture.key for picture in pictures]
    rows: list[Any] = cache.get(keys)
    missing = [index for index, row in enumerate(rows) if row is None]
    if not missing:
        return rows
    if facts is None:
        facts = find_facts([pictures[index] for index in missing], cache)
    elif len(missing) < len(pictures):
        facts = [facts[index] for index in missing]
    for known, indices in group_by_key(missing, facts).items():
        if isinstance(known, Exception):
            found: list[Any] = [known] * len(indices)
        else:
            found = _measure(Batch([pictures[i] for i in indices], known, cache), measurement)
        for index, row in zip(indices, found, strict=True):
            rows[index] = row
    cache.put([(keys[index], rows[index]) for index in missing if type(rows[index]) is bytes])
    return rows


def _measure(batch: Batch, measurement: Measurement) -> list[bytes | Exception]:
    """Measure a batch, and again without any pictures that turn out to be at fault."""
    try:
        table = np.asarray(measurement.function(batch, *measurement.settings), np.float64)
        is_finite = np.all(np.isfinite(table), axis=1)
        refuse(~is_finite, "its values are too extreme to give finite features")
    except (ValueError, OSError) as error:
        rows: list[bytes | Exception] = [error] * len(batch)
        at_fault = getattr(error, "at_fault", None)
        others = [] if at_fault is None else np.flatnonzero(~at_fault).tolist()
        if others:
            for index, row in zip(others, _measure(batch.only(others), measurement), strict=True):
                rows[index] = row
        return rows
    data, length = table.tobytes(), table.shape[1] * table.itemsize
    return [data[index * length : (index + 1) * length] for index in range(len(batch))]


def _own_copy(array: Any) -> np.ndarray:
    """Detach a view from its batch, which the cache would otherwise keep alive unseen."""
    array = np.asarray(array)
    is_part = array.base is not None and getattr(array.base, "nbytes", None) != array.nbytes
    owner = array.copy() if is_part else array
    return frozen(owner).reshape(array.shape)
