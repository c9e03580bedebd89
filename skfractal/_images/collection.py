"""Turn every form that X may take into a list with an item for each image. Nothing is read."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np
from scipy.sparse import issparse

from skfractal._images.arrays import (
    KINDS,
    MOST_PLAIN_BANDS,
    as_array,
    how_to_pass,
)
from skfractal._images.picture import Picture, detach_from_file, is_file


class StoredImage:
    """One image of an h5py, zarr or dask stack, which is read only when it is measured."""

    def __init__(self, stack: Any, index: int) -> None:
        self._stack, self._index = stack, index
        self.shape, self.dtype = tuple(stack.shape[1:]), stack.dtype

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self.read(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asanyarray, (self.read(),)  # an open HDF5 file cannot go to another process

    def read(self) -> np.ndarray:
        return as_array(self._stack[self._index])


def as_collection(X: Any, image_shape: tuple[int, ...] | None = None, ndim: int = 2) -> list[Any]:
    """Return the images of X as views, paths, bytes and pictures."""
    if type(X) not in (list, np.ndarray):
        _check_is_collection(X)
    if image_shape is not None and holds_rows(X):
        images = list(_unflatten(as_rows(X), image_shape))
    elif _is_stored_stack(X):
        _check_stack_shape(tuple(X.shape), ndim)
        images = [StoredImage(X, index) for index in range(X.shape[0])]
    else:
        if hasattr(X, "columns") or hasattr(X, "detach") or not np.iterable(X):
            X = as_array(X)
        if isinstance(X, np.ndarray):
            X = _checked_array(X, ndim)
        images = [
            item if type(item) is np.ndarray and item.ndim > 1 else _as_item(item) for item in X
        ]
    if not images:
        raise ValueError("X is empty; it needs at least one image")
    return images


def holds_rows(X: Any) -> bool:
    """Tell whether X is a table of numbers rather than a collection of images or files."""
    if issparse(X):
        return True
    if isinstance(X, list | tuple):
        return not (X and _is_image_or_file(X[0]))
    if not hasattr(X, "__array__") or len(getattr(X, "shape", ())) > 2:
        return False
    cells = np.asarray(X)
    return not (cells.size and _is_image_or_file(cells.flat[0]))


def as_rows(X: Any) -> np.ndarray:
    """Return a table of flattened images as one array, with the masks of its rows."""
    if isinstance(X, list | tuple) or (np.ndim(X) == 1 and np.asarray(X).dtype == object):
        rows = list(X)
        return np.ma.stack(rows) if any(map(np.ma.isMaskedArray, rows)) else np.asarray(rows)
    return as_array(X)


def _check_is_collection(X: Any) -> None:
    if is_file(X) or isinstance(X, Picture):
        raise ValueError(
            f"X is one image, {Picture(X)!r}; pass a list of them, such as [path] or "
            'sorted(Path(folder).glob("*.tif"))'
        )
    if getattr(X, "batch_sampler", None) is not None:  # its batches would pass for images
        raise ValueError("X is a DataLoader; pass one batch of images, or torch.cat of them all")
    is_group = isinstance(X, Set | Mapping)
    if issparse(X) or is_group or not (np.iterable(X) or hasattr(X, "__array__")):
        raise ValueError(
            f"X must be an ordered collection of images or paths; got {type(X).__name__}"
        )


def _is_stored_stack(X: Any) -> bool:
    if isinstance(X, np.ndarray) or not isinstance(getattr(X, "dtype", None), np.dtype):
        return False
    return X.dtype.kind in "buif" and len(X.shape) > 1 and hasattr(X, "__getitem__")


def _is_image_or_file(item: Any) -> bool:
    if isinstance(item, list | tuple) and len(item) == 1:
        item = item[0]
    return is_file(item) or isinstance(item, Picture) or np.ndim(item) >= 2


def _unflatten(rows: np.ndarray, image_shape: tuple[int, ...]) -> np.ndarray:
    if rows.shape[-1] != np.prod(image_shape):
        raise ValueError(
            f"image_shape={tuple(image_shape)} needs rows of {np.prod(image_shape)} values, "
            f"but X has {rows.shape[-1]} feature(s)"
        )
    return rows.reshape(-1, *image_shape)


def _checked_array(X: np.ndarray, ndim: int) -> np.ndarray:
    if X.dtype.kind not in "OUST":
        _check_stack_shape(X.shape, ndim)
    elif X.ndim > 1 and X.shape[1:] != (1,):
        raise ValueError(f"X has shape {X.shape}; pass only the one column of paths or images")
    return X if np.ma.isMaskedArray(X) else np.asarray(X)


def _check_stack_shape(shape: tuple[int, ...], ndim: int) -> None:
    if 0 in shape:
        return
    if ndim == 2 and len(shape) == 3 and shape[2] <= MOST_PLAIN_BANDS:
        found = "one colour image"
    elif len(shape) <= ndim:
        found = "one grey image or a table" if ndim == 2 else f"at most one {KINDS[ndim]}"
    else:
        return
    raise ValueError(f"X has shape {shape}, which is {found}. {how_to_pass(ndim)}")


def _as_item(item: Any) -> Any:
    if isinstance(item, list | tuple | np.ndarray) and getattr(item, "ndim", 1) == len(item) == 1:
        (cell,) = item  # a row of a one-column table
        item = item if isinstance(cell, list | tuple | int | float | np.number) else cell
    return detach_from_file(item)
