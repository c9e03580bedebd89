"""Backward elimination for least squares with an intercept, and the columns it starts from.

A fit is judged by det E, where E holds the sums of squares and products of the m targets'
residuals. Wilks' lambda is a ratio of two of these. Here "RSS" is the m-th root of det E, which
for one target is the residual sum of squares.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import betainc, gammaln

from skfractal._runtime.jit import kernel
from skfractal.linear._rounding import rounding_of

_DEPENDENT = 1e-10  # a column is dependent if others explain all but this share of its length
_TIE = 1 + 1e-6
_NO_COLUMNS = np.empty(0, np.int64)


class Elimination(NamedTuple):
    """The models met while dropping columns. Model k uses ``columns[:k]``."""

    columns: np.ndarray
    """The starting columns, the last to be dropped first."""
    rss: np.ndarray
    """Of each model, from k = 0."""
    partial_lambdas: np.ndarray
    """(model, column): det E of the model, over det E without that column; 0 if it is not in."""
    to_scores: np.ndarray
    """The upper triangle that turns the centred starting columns into orthonormal scores."""
    slopes: np.ndarray
    """(score, target): model k predicts with the first k rows."""
    x_means: np.ndarray
    y_means: np.ndarray
    n_targets: int
    """How many of the targets are independent."""
    n_screened: int
    """How many columns competed for the start, or 0 if it had room for all independent ones."""


def eliminate(X: np.ndarray, Y: np.ndarray, most: int, *, halve: bool, greedy: bool) -> Elimination:
    """Start from at most ``most`` independent columns, and drop them all, one at a time.

    The start leaves a degree of freedom to the residuals, or half of them if ``halve``. When some
    columns must be left out, it first takes those that explain more than the search for them
    accounts for, even past the half. The rest are the best for Y if ``greedy``. Otherwise they
    are chosen without Y, so that a criterion can judge them fairly.
    """
    n, p = X.shape
    noise = np.append(rounding_of(X), rounding_of(Y).max()) * np.sqrt(n)
    table = np.vstack([X.T, Y.T], dtype=np.float64)
    units = np.abs(table).max(axis=1)
    units[units == 0] = 1
    table /= units[:, np.newaxis]  # squares can then neither overflow nor vanish
    means = table.mean(axis=1)
    table -= means[:, np.newaxis]
    if n > 4 * len(table):  # a long table has the same geometry as its triangle
        table = np.transpose(np.linalg.qr(table.T, mode="r"))
    n_varying = int(np.count_nonzero(np.einsum("ij,ij->i", table[:p], table[:p]) > noise[:p] ** 2))

    # Independent mixtures stand in for the targets. An RSS below the floor is a perfect fit.
    axes, lengths, _ = np.linalg.svd(table[p:], full_matrices=False)
    floor = max(noise[p] / 2, _DEPENDENT * lengths[0]) ** 2
    m = max(int(np.count_nonzero(lengths**2 > 4 * floor)), 1)
    table[p : p + m] = axes[:, :m].T @ table[p:]
    most = min(most, max(n - 1 - m, 0))
    n_start = min(most, (n + 1 - m) // 2) if halve else most
    factor = partial(_orthogonalize, units[:p], noise, floor)

    def start_from(size: int, first: np.ndarray = _NO_COLUMNS, greedy: bool = False) -> Elimination:
        rest = table[: p + m].copy()
        chosen, overlaps, _, has_left_out = factor(rest, size, first, greedy)
        inverse = lapack.dtrtri(overlaps[chosen], lower=1)[0].T if len(chosen) else np.eye(0)
        targets = np.hstack([overlaps[p:], rest[p:]])
        order, rss, partial_lambdas = _drop_all(inverse, targets, floor)
        columns = chosen[order]
        return Elimination(
            columns,
            rss * np.prod(units[p:] ** (2 / Y.shape[1])),
            partial_lambdas[:, order],
            inverse[order] / units[columns, np.newaxis],
            targets[:, : len(order)].T @ axes[:, :m].T * units[p:],
            means[columns] * units[columns],
            means[p:] * units[p:],
            m,
            n_varying if has_left_out else 0,
        )

    whole = start_from(n_varying) if n_varying <= n - 1 - m else None
    if whole and len(whole.columns) == n_varying <= n_start:
        return whole
    columns, _, rss, has_left_out = factor(table[: p + m].copy(), n_start, _NO_COLUMNS, True)
    first = columns[: _n_significant(rss, n, n_varying, m)]
    if whole and has_left_out:
        # Only a fit to all columns shows those that matter together, such as a difference.
        found = whole.columns[: _n_significant(whole.rss[: most + 1], n, n_varying, m)]
        first = np.concatenate([found, first[~np.isin(first, found)]])[:most]
    return start_from(max(n_start, len(first)), first, greedy)


def wilks_pvalues(
    lambdas: np.ndarray, n_targets: int, n_added: np.ndarray | int, freedom: np.ndarray | int
) -> np.ndarray:
    """Test added columns by Rao's F, given the degrees of freedom that they leave to the residuals.

    It is exact for up to two columns or two targets, and for one of each it is the t test.
    """
    m, d = n_targets, n_added
    root = np.sqrt(np.maximum((m * d) ** 2 - 4.0, 1) / np.maximum(m**2 + d**2 - 5, 1))
    left = root * (freedom - (m - d + 1) / 2) - (m * d - 2) / 2
    return betainc(left / 2, m * d / 2, lambdas ** (1 / root))


def _n_significant(rss: np.ndarray, n_rows: int, n_columns: int, n_targets: int) -> int:
    """Return the size at which a sequence of nested models stops gaining more than chance would.

    Adding d columns must pass an F test at the level 1 / (2 d²), Bonferroni-corrected for all
    the sets of d that could have been added. For one column that is near a penalty of ln n + ln p.
    """

    def pass_test(size: np.ndarray | int, added: np.ndarray | int) -> np.ndarray:
        lambdas, left = np.minimum(rss[size + added] / rss[size], 1) ** n_targets, n_columns - size
        pvalues = wilks_pvalues(lambdas, n_targets, added, n_rows - 1 - size - added)
        log_sets = gammaln(left + 1) - gammaln(added + 1) - gammaln(left - added + 1)
        return pvalues < np.exp(-log_sets) / (2 * added**2)

    size, next_passes = 0, np.append(pass_test(np.arange(len(rss) - 1), 1), False)
    while True:
        size += int(next_passes[size:].argmin())  # most columns pass one at a time
        passes = pass_test(size, np.arange(1, len(rss) - size))
        if not passes.any():
            return size
        size += int(passes.argmax()) + 1


@kernel(fastmath={"reassoc", "contract"}, forceinline=True)
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel(fastmath={"contract"}, forceinline=True)
def _subtract(a: np.ndarray, times: float, b: np.ndarray) -> None:
    for i in range(len(b)):
        a[i] -= times * b[i]


@kernel
def _whiten(targets: np.ndarray, start: int, floor: float) -> tuple[np.ndarray, float]:
    """Return mixtures whose residuals (from ``start`` on) are orthonormal, and the RSS.

    Extra entries add the floor to E's diagonal, so that a target that is fitted perfectly does
    not hide the others. Perfect fits of them all tie at the floor, for the smallest to win.
    """
    m, n = targets.shape
    whitened, rss = np.zeros((m, n + m)), 1.0
    for i in range(m):
        row = whitened[i]
        row[n + i] = np.sqrt(floor)
        _subtract(row, -1.0, targets[i])
        for j in range(i):
            _subtract(row, _dot(row[start:], whitened[j, start:]), whitened[j])
        square = _dot(row[start:], row[start:])
        rss *= square ** (1 / m)
        scale = 1 / np.sqrt(square)
        for j in range(n + m):
            row[j] *= scale
    return whitened, max(rss - floor, floor)


@kernel(fastmath={"reassoc", "contract"}, forceinline=True)
def _explained(direction: np.ndarray, whitened: np.ndarray) -> float:
    """Sum the squared products of a direction with the whitened targets."""
    total = 0.0
    for target in range(len(whitened)):
        total += _dot(direction, whitened[target]) ** 2
    return total


@kernel
def _orthogonalize(
    units: np.ndarray,
    noise: np.ndarray,
    floor: float,
    table: np.ndarray,
    max_columns: int,
    first: np.ndarray,
    greedy: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """Pivoted QR by modified Gram-Schmidt, of the table's rows. The last rows are the targets.

    The pivots are ``first``; then, if ``greedy`` and until the fit is perfect, the column that
    lowers the RSS most; then the longest remainder in the columns' own units. The earliest wins a
    tie. Whether a column is independent goes by its own length, so no unit is too small to count.

    Return the pivots, each row's overlaps with them, the RSS at each size, and whether any
    independent column was left out. The table is left holding the remainders.
    """
    n_columns = len(units)
    squares, floors = np.empty(len(table)), np.empty(n_columns)  # of the remainders
    for j in range(n_columns):
        squares[j] = _dot(table[j], table[j])
        floors[j] = max(noise[j] ** 2, _DEPENDENT**2 * squares[j])
    chosen = np.empty(min(max_columns, n_columns), np.int64)
    overlaps, rss = np.zeros((len(table), len(chosen))), np.empty(len(chosen) + 1)
    k = n_tried = 0
    while True:
        whitened, rss[k] = _whiten(table[n_columns:], 0, floor)
        pivot = -1
        if n_tried < len(first):
            pivot, n_tried = first[n_tried], n_tried + 1
        else:
            is_greedy, best = greedy and rss[k] > floor, -1.0
            for j in range(n_columns):
                if squares[j] > floors[j]:
                    if is_greedy:
                        merit = np.sqrt(_explained(table[j], whitened) / squares[j])
                    else:
                        merit = np.sqrt(squares[j]) * units[j]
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
        for j in range(len(table)):
            if j >= n_columns or squares[j] > floors[j]:
                overlaps[j, k] = _dot(table[pivot], table[j]) / length
                _subtract(table[j], overlaps[j, k] / length, table[pivot])
                squares[j] = _dot(table[j], table[j])
        k += 1
    return chosen[:k], overlaps[:, :k], rss[: k + 1], pivot >= 0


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
    inverse: np.ndarray, targets: np.ndarray, floor: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Drop the column whose loss raises the RSS least, until none is left.

    With the columns factored as QR, ``inverse`` is that of R, and each row of ``targets`` holds a
    target's projections on Q and then its residuals. Row j of the inverse points along what column
    j alone adds to the model. Reflecting that row onto the model's last axis, and counting that
    axis among the residuals, drops the column.

    Return the order, the RSS and the partial lambdas. Both arrays are reflected in place.
    """
    n = len(inverse)
    order, rss, lambdas = np.arange(n), np.empty(n + 1), np.zeros((n + 1, n))

    for k in range(n, -1, -1):
        whitened, rss[k] = _whiten(targets, k, floor)
        if k == 0:
            break
        weakest, least_loss = 0, np.inf
        for j in range(k):
            row = inverse[order[j], :k]
            loss = _explained(row, whitened) / _dot(row, row)
            lambdas[k, order[j]] = 1 / (1 + loss)
            if loss <= least_loss:
                weakest, least_loss = j, loss
        last = k - 1
        order[weakest], order[last] = order[last], order[weakest]

        mirror = inverse[order[last], :k]
        length = np.copysign(np.sqrt(_dot(mirror, mirror)), mirror[last])
        mirror[last] += length
        twice = 2 / _dot(mirror, mirror)
        for i in range(len(targets)):
            _subtract(targets[i], twice * _dot(mirror, targets[i]), mirror)
        for j in range(last):
            row = inverse[order[j]]
            _subtract(row, twice * _dot(mirror, row), mirror)
        mirror[:last], mirror[last] = 0.0, -length  # the row's own reflection
    return order, rss, lambdas
