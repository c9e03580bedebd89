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


def as_rows(X: Images, reader: object = None) -> Any:
    """Return X in a form that can be read many times, and in parts. No pixels are read.

    An iterator is left as it is for a ``reader`` of ours, which takes it in one pass.
    """
    is_streamed = isinstance(X, Iterator) and isinstance(reader, ImageEstimator)
    if is_streamed or isinstance(X, np.ndarray | list | tuple):
        return X
    is_table = (
        len(X.shape) <= 2 if hasattr(X, "shape") else hasattr(X, "__array__") and not np.iterable(X)
    )
    return indexable(X)[0] if is_table else as_sequence(as_stream(X))


def check_one_each(X: Images, values: np.ndarray, name: str) -> None:
    """Refuse values that are not one for each row of X."""
    if (n_images := n_rows(X)) != len(values):
        raise ValueError(
            f"X has {n_images} rows, but there are {len(values)} {name}. Each image needs one, and "
            "a single image is passed as [image]."
        )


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
    if isinstance(X, Iterator) or issparse(X) or len(getattr(X, "shape", ())) > 2:
        return []
    taken = take_rows(X, np.array([row]))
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
