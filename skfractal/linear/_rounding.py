"""How much of a table's variation is only the rounding of its numbers."""

import numpy as np

FLOATS = [np.float64, np.float32, np.float16]
"""The dtypes for validation to leave alone, since they tell the precision."""

_DOUBLE = 1e-13  # well above one rounding, since features come out of long sums
_SINGLE = float(np.finfo(np.float32).eps)


def rounding_of(X: np.ndarray) -> np.ndarray:
    """Return, for each column, the share of its largest value below which variation is rounding.

    Columns of float32 count as such after they have been widened, as joining tables does.
    """
    if X.dtype in FLOATS[1:]:
        return np.full(X.shape[1], float(np.finfo(X.dtype).eps))
    rounding = np.full(X.shape[1], _DOUBLE)
    with np.errstate(over="ignore"):
        suspects = np.flatnonzero(X[0].astype(np.float32) == X[0])
        if not len(suspects):
            return rounding
        columns = X[:, suspects]
        narrowed = columns.astype(np.float32)
    is_single = (narrowed == columns).all(axis=0)
    # Counts, halves and so on are exact, though they fit in float32 too.
    uses_last_bits = (narrowed.view(np.uint32) & 3).any(axis=0)
    is_count = ((np.rint(narrowed) == narrowed) & (np.abs(narrowed) <= 2**24)).all(axis=0)
    rounding[suspects[is_single & uses_last_bits & ~is_count]] = _SINGLE
    return rounding
