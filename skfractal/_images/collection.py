"""Turn every form that X may take into a sequence or a stream of images. Nothing is decoded."""

import os
import pickle
from collections.abc import Iterable, Mapping, Sequence, Set
from tempfile import SpooledTemporaryFile
from threading import Lock
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from skfractal._images.arrays import KINDS, MOST_PLAIN_BANDS, as_array, how_to_pass
from skfractal._images.picture import ImageLike, Picture, detach_from_file, is_file
from skfractal._raster import Raster

_MOST_SPOOLED_IN_MEMORY = 2**25


class DataSet(Protocol):
    """Anything that gives an image for an index, such as a torch ``Dataset``."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> object: ...


Images = Iterable[ImageLike] | DataSet | ArrayLike
"""What an estimator of images takes as X."""


class LazyImages(Sequence):
    """Some or all images of a data set, each of which is fetched only when it is asked for.

    A slice or an array of indices gives a subset, and fetches nothing.
    """

    def __init__(self, data_set: DataSet, places: np.ndarray) -> None:
        self._data_set, self._places = data_set, places

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int | slice | np.ndarray) -> Any:
        places = self._places[index]
        if np.ndim(places):
            return LazyImages(self._data_set, places)
        return _as_item(self._data_set[int(places)])


class _Spool:
    """The images of an iterator, in a nameless temporary file from which to read them again."""

    def __init__(self, images: Iterable[object]) -> None:
        self._file = SpooledTemporaryFile(_MOST_SPOOLED_IN_MEMORY)  # noqa: SIM115
        self._lock, self._starts = Lock(), []
        for image in images:
            self._starts.append(self._file.tell())
            pickle.dump(as_array(image) if hasattr(image, "detach") else image, self._file, 5)

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: int) -> object:
        with self._lock:
            self._file.seek(self._starts[index])
            return pickle.load(self._file)

    def __del__(self) -> None:
        self._file.close()


def as_stream(
    X: Any, image_shape: tuple[int, ...] | None = None, ndim: int = 2
) -> Iterable[object]:
    """Return the images of X for one pass: as a list, as ``LazyImages`` or as an iterator."""
    if type(X) not in (list, np.ndarray):
        _check_is_collection(X)
    if image_shape is not None and holds_rows(X):
        return _not_empty(list(_unflatten(rows_as_array(X), image_shape)))
    if hasattr(X, "columns") or hasattr(X, "detach"):  # a table or a tensor
        X = as_array(X)
    if not isinstance(X, np.ndarray | list | tuple):
        shape = tuple(getattr(X, "shape", ()))
        is_stored_stack = len(shape) > 1 and isinstance(getattr(X, "dtype", None), np.dtype)
        if hasattr(X, "__getitem__") and is_stored_stack:  # such as h5py's, zarr's or dask's
            _check_stack_shape(shape, ndim)
            return _not_empty(LazyImages(X, np.arange(shape[0])))
        if hasattr(X, "__array__"):  # a column
            X = list(X) if np.iterable(X) else as_array(X)
        elif hasattr(X, "__getitem__") and hasattr(X, "__len__"):
            return _not_empty(X if isinstance(X, LazyImages) else LazyImages(X, np.arange(len(X))))
        else:
            return map(_as_item, X)
    if isinstance(X, np.ndarray):
        X = _checked_array(X, ndim)
    return _not_empty([x if type(x) is np.ndarray and x.ndim > 1 else _as_item(x) for x in X])


def as_sequence(images: Iterable[object]) -> Sequence[object]:
    """Let the result of ``as_stream`` be read many times, still a few images at a time."""
    if isinstance(images, Sequence):
        return images
    spool = _Spool(images)
    return _not_empty(LazyImages(spool, np.arange(len(spool))))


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


def rows_as_array(X: Any) -> np.ndarray:
    """Return a table of flattened images as one array, with the masks of its rows."""
    if isinstance(X, list | tuple) or (np.ndim(X) == 1 and np.asarray(X).dtype == object):
        rows = list(X)
        return np.ma.stack(rows) if any(map(np.ma.isMaskedArray, rows)) else np.asarray(rows)
    return as_array(X)


def _not_empty(images: Sequence[object]) -> Sequence[object]:
    if not len(images):
        raise ValueError("X is empty; it needs at least one image")
    return images


def _check_is_collection(X: Any) -> None:
    if isinstance(X, str | os.PathLike) and os.path.isdir(X):  # noqa: PTH112
        raise ValueError(f'X is a folder; pass sorted(Path({os.fspath(X)!r}).glob("*.tif"))')
    if is_file(X) or isinstance(X, Picture):
        raise ValueError(f"X is one image, {Picture(X)!r}; pass a list of them, such as [path]")
    if hasattr(X, "batch_sampler"):  # its batches would pass for images
        raise ValueError(
            "X is a DataLoader; pass loader.dataset or, if that holds (image, label) pairs, "
            "(image for image, _ in loader.dataset)"
        )
    is_ordered = np.iterable(X) or hasattr(X, "__array__") or hasattr(X, "__getitem__")
    if issparse(X) or isinstance(X, Set | Mapping) or not is_ordered:
        raise ValueError(
            f"X must be an ordered collection of images or paths; got {type(X).__name__}"
        )


def _is_image_or_file(item: Any) -> bool:
    if isinstance(item, list | tuple) and len(item) == 1:
        item = item[0]
    is_cell = isinstance(item, Mapping) and "bytes" in item
    return is_cell or is_file(item) or isinstance(item, Picture | Raster) or np.ndim(item) >= 2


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


def _as_item(item: Any) -> object:
    """Take an image out of the cell or the row that holds it."""
    item = item.as_py() if hasattr(item, "as_py") else item  # Arrow's scalars
    if isinstance(item, Mapping):
        if item.keys() != {"bytes", "path"}:
            raise ValueError(
                f"X holds records with the fields {list(item)}; pass only the column of images, "
                'such as dataset["image"]'
            )
        return item["bytes"] or item["path"]  # as Hugging Face stores an image
    if isinstance(item, Raster) or not isinstance(item, list | tuple | np.ndarray):
        return detach_from_file(item)
    if getattr(item, "ndim", 1) == 1 and len(item) == 1:  # a row of a table with one column
        return (
            item
            if isinstance(item[0], list | tuple | int | float | np.number)
            else _as_item(item[0])
        )
    if type(item) is tuple and len(item) == 2 and _is_image_or_file(item[0]):
        raise ValueError(
            "X holds (image, label) pairs; pass (image for image, _ in dataset) as X, and "
            "[label for _, label in dataset] as y"
        )
    return item
