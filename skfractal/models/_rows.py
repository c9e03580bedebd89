"""The rows of any X that an estimator may take: images in any form, or a table that holds some."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import indexable

from skfractal._images.collection import Images, LazyImages, as_sequence, as_stream
from skfractal._images.estimator import ImageEstimator
from skfractal._images.picture import Picture, is_file

_MOST_NAMED = 5
_ROWS_AT_A_TIME = 256
_MOST_SPARSE_COLUMNS = 2000  # more might not fit in memory as an array


def as_rows(X: Images) -> Any:
    """Return X in a form that can be read many times, and in parts. No pixels are read."""
    if isinstance(X, np.ndarray | list | tuple) or issparse(X):
        return indexable(X)[0]
    is_stack = len(getattr(X, "shape", ())) > 2  # which may be on disk
    is_stream = np.iterable(X) and not hasattr(X, "__getitem__")
    is_data_set = hasattr(X, "__getitem__") and not hasattr(X, "__array__")
    if is_stack or is_stream or is_data_set or is_file(X) or isinstance(X, Picture):
        return as_sequence(as_stream(X))
    return indexable(X)[0]


def for_one_pass(X: Images, reader: object) -> tuple[Images, Images]:
    """Return X for the estimator that will read it, and X for naming its rows afterwards.

    Our own estimators read an iterator once, so only its paths need be kept.
    """
    if not (isinstance(X, Iterator) and isinstance(reader, ImageEstimator)) or is_file(X):
        return (as_rows(X),) * 2
    paths: list = []

    def images() -> Iterator:
        for image in X:
            paths.append(_path_of(image))
            yield image

    return images(), paths


def as_numeric_table(X: Any) -> np.ndarray | None:
    """Return X as an array of floats if it is a table of numbers, and otherwise None."""
    if np.ndim(X[0]) != 1 if isinstance(X, list | tuple) else len(getattr(X, "shape", ())) != 2:
        return None
    if issparse(X) and X.shape[1] > _MOST_SPARSE_COLUMNS:
        return None
    table = X.toarray() if issparse(X) else np.asarray(X)
    return table.astype(np.float64, copy=False) if table.dtype.kind in "buif" else None


def in_batches(table: np.ndarray) -> list[np.ndarray]:
    """Cut a table into a few rows at a time, which bounds the memory of comparing them."""
    return [table[row : row + _ROWS_AT_A_TIME] for row in range(0, len(table), _ROWS_AT_A_TIME)]


def n_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """Select rows of what ``as_rows`` returned. A table stays a table, and a memory map on disk."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if isinstance(X, list | tuple) or (isinstance(X, np.memmap) and X.ndim > 2):
        return [X[row] for row in rows.tolist()]
    return X[rows]


def files_in_row(X: Images, row: int) -> list:
    """Return the cells of a row that are pictures, encoded images or the paths of files."""
    taken = take_rows(X, np.array([row]))
    if issparse(taken) or len(getattr(taken, "shape", ())) > 2:
        return []
    (item,) = taken if isinstance(taken, list | LazyImages) else np.asarray(taken)
    is_row = isinstance(item, list | tuple) or getattr(item, "ndim", 0) == 1
    return [
        cell
        for cell in (item if is_row else [item])
        if isinstance(cell, Picture) or (_path_of(cell) if isinstance(cell, str) else is_file(cell))
    ]


def name_rows(X: Images, rows: np.ndarray) -> str:
    """Name the first few of these rows, by file where they have one."""
    names = []
    for row in rows[:_MOST_NAMED]:
        paths = ", ".join(filter(None, map(_path_of, files_in_row(X, row))))
        names.append(paths or f"image {row}")
    return ", ".join(names + ["..."] * (len(rows) > _MOST_NAMED))


def _path_of(cell: object) -> str | None:
    source = cell.source if isinstance(cell, Picture) else cell
    if isinstance(source, str | os.PathLike) and os.path.isfile(os.path.expanduser(source)):  # noqa: PTH111, PTH113
        return os.fsdecode(source)
    return None
