"""Check the ``crop`` and ``page`` options, alone and against an image."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeGuard

import numpy as np

Crop = Literal["auto"] | int | Sequence[int | None] | None


def check_options(crop: object, page: object) -> None:
    """Refuse a ``crop`` or ``page`` that no file could satisfy."""
    named = crop is None or (isinstance(crop, str) and crop == "auto")
    if not (named or (_is_integer(crop) and crop >= 0) or _is_box(crop)):
        raise ValueError(
            "crop must be 'auto', None, a number of rows to remove from the bottom (0 or more), or "
            f"a box (top, bottom, left, right) to keep, as in a slice; got {crop!r}"
        )
    if not (page is None or (_is_integer(page) and page >= 0)):
        raise ValueError(f"page must be None or an integer from 0 up; got {page!r}")


def kept_box(
    crop: int | Sequence[int | None] | None, height: int, width: int
) -> tuple[slice, slice]:
    """Return the rows and columns that None, a number of rows or a box leaves of an image."""
    edges = crop if isinstance(crop, Iterable) else (0, max(height - int(crop or 0), 0), 0, width)
    rows, columns = range(height)[edges[0] : edges[1]], range(width)[edges[2] : edges[3]]
    sides = zip(edges, (height, height, width, width), strict=True)
    if not (rows and columns) or any(abs(edge or 0) > side for edge, side in sides):
        raise ValueError(f"crop={crop} does not fit its {height} rows and {width} columns")
    return slice(rows.start, rows.stop), slice(columns.start, columns.stop)


def _is_integer(value: object) -> TypeGuard[int]:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _is_box(box: Any) -> bool:
    edges = box.tolist() if isinstance(box, np.ndarray) else box
    has_four = isinstance(edges, tuple | list) and len(edges) == 4
    if not (has_four and all(edge is None or _is_integer(edge) for edge in edges)):
        return False
    # Edges counted from opposite ends can only be compared once the image is known.
    spans = (edges[0] or 0, edges[1]), (edges[2] or 0, edges[3])
    return all(stop is None or start < stop or stop < 0 <= start for start, stop in spans)
