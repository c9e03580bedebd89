"""Cache keys: digests that change whenever an array or a computation does."""

from collections.abc import Hashable
from functools import lru_cache
from types import FunctionType
from uuid import uuid4

import numpy as np
import xxhash

_BYTES_AT_A_TIME = 2**24


def array_key(array: np.ndarray) -> bytes:
    """Digest an array's shape, dtype and values, and its mask."""
    values, hidden = np.asarray(array), np.ma.getmask(array)
    digest = xxhash.xxh3_128(seed=layout_seed(array.shape, array.dtype))
    for part in (values,) if hidden is np.ma.nomask else (values, np.asarray(hidden)):
        if part.flags.c_contiguous:
            digest.update(part.reshape(-1).view(np.uint8).data)
        else:
            step = max(_BYTES_AT_A_TIME // max(part[:1].nbytes, 1), 1)
            for start in range(0, len(part), step):
                digest.update(part[start : start + step].tobytes())
    return digest.digest()


@lru_cache(maxsize=1024)
def settings_key(*settings: Hashable) -> bytes:
    """Digest numbers, text, plain functions and tuples of them. Nothing else is sure to stay."""
    return xxhash.xxh3_128_digest(_describe(settings).encode())


@lru_cache(maxsize=1024)
def layout_seed(shape: tuple[int, ...], dtype: np.dtype) -> int:
    """Return the seed of an array's digest, since equal bytes may be different arrays."""
    return xxhash.xxh3_64_intdigest(f"{shape} {dtype.str}".encode())


def _describe(setting: object) -> str:
    if isinstance(setting, tuple):
        return f"({', '.join(map(_describe, setting))})"
    if isinstance(setting, FunctionType):
        return _name_of(setting)
    if isinstance(setting, str | bytes | int | float | np.generic | None):
        return repr(setting)
    raise TypeError(f"A measurement's settings must be frozen values; got {setting!r}")


@lru_cache(maxsize=1024)
def _name_of(function: FunctionType) -> str:
    """Name a function. Only ours are known by name: others may be defined again, and differ."""
    name = f"{function.__module__}.{function.__qualname__}"
    return name if name.startswith("skfractal.") and "<" not in name else uuid4().hex
