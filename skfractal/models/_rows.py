"""The rows of any X that an estimator may take: images in any form, or a table that holds some."""

import os
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import indexable

from skfractal._images.collection import LazyImages, as_sequence, as_stream
from skfractal._images.picture import Picture, is_file

_MOST_NAMED = 5


def as_rows(X: Any) -> Any:
    """Return X in a form that can be read many times, and in parts. No pixels are read."""
    if isinstance(X, np.ndarray | list | tuple) or issparse(X):
        return indexable(X)[0]
    is_stack = len(getattr(X, "shape", ())) > 2  # which may be on disk
    is_stream = np.iterable(X) and not hasattr(X, "__getitem__")
    is_data_set = hasattr(X, "__getitem__") and not hasattr(X, "__array__")
    if is_stack or is_stream or is_data_set or is_file(X) or isinstance(X, Picture):
        return as_sequence(as_stream(X))
    return indexable(X)[0]


def n_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """Select rows of what ``as_rows`` returned. A table stays a table, and a memory map on disk."""
    if isinstance(X, LazyImages):
        return X[rows]
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if not hasattr(X, "shape") or (isinstance(X, np.memmap) and X.ndim > 2):
        return [X[row] for row in rows.tolist()]
    return X[rows]


def files_in_row(X: Any, row: int) -> list[Any]:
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


def name_rows(X: Any, rows: np.ndarray) -> str:
    """Name the first few of these rows, by file where they have one."""
    names = []
    for row in rows[:_MOST_NAMED]:
        paths = ", ".join(filter(None, map(_path_of, files_in_row(X, row))))
        names.append(paths or f"image {row}")
    return ", ".join(names + ["..."] * (len(rows) > _MOST_NAMED))


def _path_of(cell: Any) -> str | None:
    source = cell.source if isinstance(cell, Picture) else cell
    if isinstance(source, str | os.PathLike) and os.path.isfile(os.path.expanduser(source)):  # noqa: PTH111, PTH113
        return os.fsdecode(source)
    return None
