"""Backward elimination for least squares with an intercept, and the columns it starts from."""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, gammaln

from skfractal._runtime.jit import kernel
from skfractal.linear._rounding import rounding_of

_DEPENDENT = 1e-10
_TIE = 1 + 1e-6
_NO_COLUMNS = np.empty(0, np.int64)


class Elimination(NamedTuple):
    """The models met while dropping columns; entry k of an array is the model with k columns."""

    columns: np.ndarray
    """The starting columns, the last to be dropped first: model k uses ``columns[:k]``."""
    rss: np.ndarray
    coefficients: np.ndarray
    """(k, column), in the order of ``columns``."""
    unit_errors: np.ndarray
    """Likewise, each coefficient's standard error if the residuals had variance 1."""
    intercepts: np.ndarray
    n_screened: int
    """How many columns competed for the start, or 0 if it had room for all independent ones."""


class _Factors(NamedTuple):
    """A QR factorisation of some columns, with y's projections on Q and what is left of y."""

    columns: np.ndarray
    triangle: np.ndarray
    projections: np.ndarray
    least_rss: float
    has_left_out: bool


def eliminate(
    X: np.ndarray, y: np.ndarray, n_start: int, most: int, *, greedy: bool
) -> Elimination:
    """Start from ``n_start`` independent columns, and drop them all, one at a time.

    If some must be left out, the start takes first those that explain more of y than the search
    for them accounts for, even beyond ``n_start``, up to ``most``. The rest are the best for y if
    ``greedy``. Otherwise they are chosen without y, so that a criterion can judge them fairly.
    """
    n = len(y)
    noise = np.append(rounding_of(X), rounding_of(y[:, np.newaxis])) * np.sqrt(n)
    table = np.vstack([X.T, y], dtype=np.float64)
    units = np.abs(table).max(axis=1)
    units[units == 0] = 1
    table /= units[:, np.newaxis]  # squares can then neither overflow nor vanish
    means = table.mean(axis=1)
    table -= means[:, np.newaxis]
    if n > 4 * len(table):  # a long table has the same geometry as its triangle
        table = np.transpose(np.linalg.qr(table.T, mode="r"))
    squares = np.einsum("ij,ij->i", table, table)
    n_varying = int(np.count_nonzero(squares[:-1] > noise[:-1] ** 2))
    # Below the floor every fit is perfect, and must tie for the smallest to win.
    floor = max((noise[-1] / 2) ** 2, _DEPENDENT**2 * squares[-1])

    def factor(size: int, first: np.ndarray = _NO_COLUMNS, greedy: bool = False) -> _Factors:
        greedy_above = floor if greedy else np.inf
        return _Factors(*_orthogonalize(table.copy(), units, noise, size, first, greedy_above))

    def drop_all(factors: _Factors) -> tuple[np.ndarray, ...]:
        order, rss, *rest = _drop_all(factors.triangle, factors.projections, factors.least_rss)
        return factors.columns[order], np.maximum(rss, floor), *rest

    start = factor(n_varying) if n_varying <= n - 2 else None
    if start is None or not len(start.columns) == n_varying <= n_start:
        forward = factor(n_start, greedy=True)
        rss = forward.least_rss + np.append(np.cumsum(forward.projections[::-1] ** 2)[::-1], 0)
        first = forward.columns[: _n_significant(np.maximum(rss, floor), n, n_varying)]
        if start is not None and forward.has_left_out:
            # Only a fit to all columns shows those that matter together, such as a difference.
            columns, rss, *_ = drop_all(start)
            found = columns[: _n_significant(rss[: most + 1], n, n_varying)]
            first = np.concatenate([found, first[~np.isin(first, found)]])[:most]
        start = factor(max(n_start, len(first)), first, greedy)

    columns, rss, coefficients, unit_errors = drop_all(start)
    intercepts = (means[-1] - coefficients @ means[columns]) * units[-1]
    coefficients *= units[-1] / units[columns]
    return Elimination(
        columns,
        rss * units[-1] ** 2,
        coefficients,
        unit_errors / units[columns],
        intercepts,
        n_varying if start.has_left_out else 0,
    )


def _n_significant(rss: np.ndarray, n_rows: int, n_columns: int) -> int:
    """Return the size at which a sequence of nested models stops gaining more than chance would.

    Adding d columns must pass an F test at the level 1 / (2 d²), Bonferroni-corrected for all
    the sets of d that could have been added. For one column that is near a penalty of ln n + ln p.
    """
    size = 0
    while True:
        added, left = np.arange(1, len(rss) - size), n_columns - size
        shrinkage = np.minimum(rss[size + 1 :] / rss[size], 1)
        pvalues = betainc((n_rows - 1 - size - added) / 2, added / 2, shrinkage)
        log_sets = gammaln(left + 1) - gammaln(added + 1) - gammaln(left - added + 1)
        passes = pvalues < np.exp(-log_sets) / (2 * added**2)
        if not passes.any():
            return size
        size += int(added[passes.argmax()])


@kernel(fastmath={"reassoc", "contract"})
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel(fastmath={"contract"})
def _subtract(a: np.ndarray, times: float, b: np.ndarray) -> None:
    for i in range(len(b)):
        a[i] -= times * b[i]


@kernel
def _orthogonalize(
    table: np.ndarray,
    units: np.ndarray,
    noise: np.ndarray,
    max_columns: int,
    first: np.ndarray,
    greedy_above: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, bool]:
    """Pivoted QR by modified Gram-Schmidt, of the table's rows; the last, y, is never a pivot.

    The pivots are ``first``; then, while the RSS exceeds ``greedy_above``, the column that lowers
    it most; then the longest remainder in the columns' own units. The earliest wins a tie.
    Whether a column is independent goes by its own length, so that no unit is too small to count.
    """
    n_columns = len(table) - 1
    y = table[n_columns]
    squares, floors = np.empty(n_columns), np.empty(n_columns)  # of the remainders
    for j in range(n_columns):
        squares[j] = _dot(table[j], table[j])
        floors[j] = max(noise[j] ** 2, _DEPENDENT**2 * squares[j])
    chosen = np.empty(min(max_columns, n_columns), np.int64)
    overlaps = np.zeros((n_columns + 1, len(chosen)))
    k = n_tried = 0
    while True:
        pivot = -1
        if n_tried < len(first):
            pivot, n_tried = first[n_tried], n_tried + 1
        else:
            is_greedy, best = _dot(y, y) > greedy_above, -1.0
            for j in range(n_columns):
                if squares[j] > floors[j]:
                    length = np.sqrt(squares[j])
                    merit = abs(_dot(table[j], y)) / length if is_greedy else length * units[j]
                    if merit > best * _TIE:
                        pivot, best = j, merit
            if pivot < 0:
                break
        square, squares[pivot] = squares[pivot], 0.0
        if square <= floors[pivot] + _inherited_noise(overlaps, chosen[:k], pivot, noise):
            continue
        if k == len(chosen):
            break
        length = np.sqrt(square)
        chosen[k], overlaps[pivot, k] = pivot, length
        for j in range(n_columns + 1):
            if j == n_columns or squares[j] > floors[j]:
                overlaps[j, k] = _dot(table[pivot], table[j]) / length
                _subtract(table[j], overlaps[j, k] / length, table[pivot])
                if j < n_columns:
                    squares[j] = _dot(table[j], table[j])
        k += 1

    triangle = np.zeros((k, k))
    for j in range(k):
        for i in range(j + 1):
            triangle[i, j] = overlaps[chosen[j], i]
    return chosen[:k], triangle, overlaps[n_columns, :k].copy(), _dot(y, y), pivot >= 0


@kernel
def _inherited_noise(
    overlaps: np.ndarray, chosen: np.ndarray, column: int, noise: np.ndarray
) -> float:
    """Return the squared rounding noise that the chosen columns bring into their fit to another."""
    rest, total = overlaps[column].copy(), 0.0
    for i in range(len(chosen) - 1, -1, -1):
        coefficient = rest[i] / overlaps[chosen[i], i]
        _subtract(rest, coefficient, overlaps[chosen[i], :i])
        total += (coefficient * noise[chosen[i]]) ** 2
    return total


@kernel
def _drop_all(
    triangle: np.ndarray, z: np.ndarray, least_rss: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Drop the column of least |t| until none is left.

    Row j of the inverse triangle gives coefficient j as its product with z, and that coefficient's
    error as its length. Reflecting the row onto the last axis, and cutting that axis off, drops it.
    """
    n = len(z)
    inverse = np.zeros((n, n))
    for i in range(n - 1, -1, -1):
        inverse[i, i] = 1 / triangle[i, i]
        for j in range(i + 1, n):
            _subtract(inverse[i], triangle[i, j] / triangle[i, i], inverse[j])
    order, rss = np.arange(n), np.full(n + 1, least_rss)
    coefficients, errors = np.zeros((n + 1, n)), np.zeros((n + 1, n))

    for k in range(n, 0, -1):
        weakest, least_loss = 0, np.inf
        for j in range(k):
            row = inverse[order[j], :k]
            coefficients[k, j], errors[k, j] = _dot(row, z), np.sqrt(_dot(row, row))
            loss = (coefficients[k, j] / errors[k, j]) ** 2
            if loss <= least_loss:
                weakest, least_loss = j, loss
        rss[k - 1] = rss[k] + least_loss
        mirror = inverse[order[weakest], :k]
        mirror[k - 1] += np.copysign(errors[k, weakest], mirror[k - 1])
        last = k - 1
        order[weakest], order[last] = order[last], order[weakest]
        for model in range(k, n + 1):
            for values in (coefficients[model], errors[model]):
                values[weakest], values[last] = values[last], values[weakest]

        twice = 2 / _dot(mirror, mirror)
        _subtract(z, twice * _dot(mirror, z), mirror)
        for j in range(last):
            row = inverse[order[j]]
            _subtract(row, twice * _dot(mirror, row), mirror)
    return order, rss, coefficients, errors
