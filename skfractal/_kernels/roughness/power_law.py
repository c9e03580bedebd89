"""Find the stretch of a curve that follows a power law, seen through blur and above noise.

The curve is ``amplitude * x ** exponent + floor``, and under blur the power gives way to the exact
curve of a blurred Brownian surface. Past a blur of any other kind, such as a sharp cut in the
spectrum, the curve is the power less a constant: a floor below zero.

Every range, with and without each of the two corrections, is fitted by generalised least squares on
the logarithms. The best has the least score: its misfit (a chi-square), plus a price for each
correction, for each point left out, and for scatter beyond sampling error.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import gamma, hyp1f1

from skfractal._runtime.jit import kernel

LN_AMPLITUDE, EXPONENT, FLOOR, LN_BLUR = range(4)
_LN_VALUE = 4
"""A point of the curve is its four derivatives by those parameters, and then its logarithm."""
MIN_RATIO = 3.6
"""A range must span two octaves, or as nearly as sizes that were fitted to a shape can."""
LEAST_EXPONENT = 0.04
"""Heights whose mean square differences grow more slowly have levelled off."""

SCATTERS = (0.001, 0.01, 0.03)
"""Relative scatter about the law: next to none, and two sizes that real data show."""
_FLOOR_PRICE, _BLUR_PRICE = 11.0, 14.0
"""Chance pays such a price for about one clean curve in a thousand."""
_SCATTER_PRICE = 6.0
_LAGS_PAST_BLUR = 6.0
_LEAST_BLUR = 0.45

_FIRST_EXPONENT, _EXPONENT_STEP, _N_EXPONENTS = -2.05, 0.1, 52
_FIRST_LN_LAG, _LN_LAG_STEP, _N_LAGS = -3.0, 0.05, 240
_ASYMPTOTIC_FROM = 60.0
NO_BLUR = np.empty((0, 0))


class PowerLaw(NamedTuple):
    """A fit to the points ``start:stop`` of a curve."""

    start: int
    stop: int
    has_floor: bool
    has_blur: bool
    blur: float
    """The blur's standard deviation; roughly that, if it was fitted as a floor below zero."""
    scatter: float
    """The relative scatter about the law that sampling error does not explain."""
    holds: bool
    """Whether sampling error and that scatter explain the residuals."""
    score: float
    known_floor: float
    parameters: np.ndarray
    fitted: np.ndarray
    """The logarithm of the fitted curve, at every point."""
    gradients: np.ndarray
    """(points, 4): its derivatives by the parameters."""


@cache
def blur_table(ndim: int) -> np.ndarray:
    """Tabulate ln(mean square third difference) by exponent and ln(lag / blur), up to a factor.

    Gaussian blur turns the variogram h ** p into the moment E|h + √2 blur Z| ** p of a normal
    vector Z, less its value at 0, and that is a confluent hypergeometric function.
    """
    p = (_FIRST_EXPONENT + _EXPONENT_STEP * np.arange(_N_EXPONENTS))[:, np.newaxis]
    lags = np.exp(_FIRST_LN_LAG + _LN_LAG_STEP * np.arange(_N_LAGS))
    one, two, three = (_kummer(-p / 2, ndim / 2, (k * lags) ** 2 / 4) - 1 for k in (1, 2, 3))
    return np.log(np.abs((15 * one - 6 * two + three) / (p * (2 - p))))


def _kummer(a: np.ndarray, b: float, z: np.ndarray) -> np.ndarray:
    """Return ₁F₁(a; b; −z). SciPy takes seconds over large z, where the asymptotic series holds."""
    is_near, far = z < _ASYMPTOTIC_FROM, np.maximum(z, _ASYMPTOTIC_FROM)
    series = term = gamma(b) / gamma(b - a) * far**-a
    for n in range(12):
        term = term * (a + n) * (a - b + 1 + n) / ((n + 1) * far)
        series = series + term
    return np.where(is_near, hyp1f1(a, b, -z * is_near), series)


def find_power_law(
    x: np.ndarray,
    values: np.ndarray,
    covariance: np.ndarray,
    *,
    within: tuple[int, int],
    search: bool,
    point_prices: tuple[float, float] = (12.0, 5.0),
    known_floor: float = 0.0,
    blur: np.ndarray = NO_BLUR,
) -> PowerLaw:
    """Fit the points ``within`` a slice or, with ``search``, the best range among them.

    ``covariance`` is that of the values' logarithms. ``point_prices`` are for leaving out a point
    at the start, and one at the end; heights are less sure at long lags, and their laws end there.
    With a table for ``blur``, a floor and blur are allowed for, each if the data call for it.
    """
    parameters, curve = np.zeros(4), np.zeros((len(x), 5))
    found: tuple[int, int, bool, bool, float, float, bool, float] = _search(
        x, values, covariance, *within, search, point_prices, known_floor, blur, parameters, curve
    )
    return PowerLaw(*found, known_floor, parameters, curve[:, _LN_VALUE], curve[:, :_LN_VALUE])


def points_within(x: np.ndarray, scale_range: tuple[float, float]) -> tuple[int, int]:
    """Return the slice of the scales that lie in the user's range."""
    start, stop = x.searchsorted([scale_range[0] * (1 - 1e-9), scale_range[1] * (1 + 1e-9)])
    if stop - start < 2:
        raise ValueError(
            f"scale_range is {scale_range[0]:.4g} to {scale_range[1]:.4g} pixels, which holds "
            f"fewer than two of its scales: {', '.join(f'{size:.4g}' for size in x)} pixels"
        )
    return int(start), int(stop)


@kernel
def _search(
    x: np.ndarray,
    values: np.ndarray,
    covariance: np.ndarray,
    first: int,
    last: int,
    search: bool,
    point_prices: tuple[float, float],
    known_floor: float,
    table: np.ndarray,
    best_parameters: np.ndarray,
    curve: np.ndarray,
) -> tuple[int, int, bool, bool, float, float, bool, float]:
    """Return the first eight fields of the best PowerLaw, and fill in the last two arrays.

    A fit is skipped, or given up, once its prices and misfit pass the best score so far.
    """
    n = len(x)
    points, parameters, work = np.empty((n, 2)), np.empty(4), np.empty((n + 5, 5))
    root, row, n_models = np.empty((n, n)), np.empty(5), 4 if len(table) else 1
    log_determinants = np.zeros((len(SCATTERS), n + 1))
    for i in range(n):
        points[i, 0], points[i, 1] = np.log(x[i]), np.log(max(values[i], 1e-300))
    best_score, best = np.inf, (first, last, False, False, 0.0, 0.0, False, np.inf)
    for start in range(first, last - 1 if search else first + 1):
        if point_prices[0] * (start - first) >= best_score:
            break
        for s, scatter in enumerate(SCATTERS):
            _factor(covariance[start:last, start:last], scatter, root, log_determinants[s])
            for stop in range(last, start if search else last - 1, -1):
                if stop - start < last - first and x[stop - 1] < MIN_RATIO * x[start]:
                    break
                price = point_prices[0] * (start - first)
                price += point_prices[1] * (last - stop + 1) if stop < last else 0.0
                price += log_determinants[s, stop - start] - log_determinants[0, stop - start]
                price += _SCATTER_PRICE * (s > 0)
                for model in range(n_models):
                    floor, blur = model % 2 == 1, model >= 2
                    n_corrections = int(floor) + int(blur)
                    score = price + _FLOOR_PRICE * floor + _BLUR_PRICE * blur
                    if score >= best_score or (model and stop - start < 4 + n_corrections):
                        continue
                    part, budget = points[start:stop], best_score - score
                    misfit = _fit(
                        part, root, known_floor, floor, blur, table, budget, parameters, work
                    )
                    if misfit > budget:
                        continue
                    width = _blur_width(parameters, blur)
                    if not _is_plausible(parameters, blur, width, x[start], x[stop - 1]):
                        continue
                    if start > first and n_models > 1 and parameters[EXPONENT] < LEAST_EXPONENT:
                        continue  # a plateau
                    if parameters[FLOOR] > 1.5 * values[first] and (blur or x[start] > 4):
                        continue  # noise shows at the finest scale, or within a few pixels
                    if n_models > 1 and model == 0 and start > first:
                        # Fine detail that is missing is missing from the longer lags as well.
                        _evaluate(points[start - 1, 0], known_floor, False, table, parameters, row)
                        score += 2 * _BLUR_PRICE * (points[start - 1, 1] < row[_LN_VALUE])
                    if score + misfit < best_score:
                        best_score = score + misfit
                        freedom = max(stop - start - 2 - n_corrections, 1)
                        holds = misfit <= freedom + 5 * np.sqrt(2 * freedom)
                        # With the most scatter, any two octaves would pass for straight.
                        holds &= s < 2 or x[stop - 1] >= 2 * MIN_RATIO * x[start] or not search
                        best = (start, stop, floor, blur, width, scatter, holds, best_score)
                        for k in range(4):
                            best_parameters[k] = parameters[k]
    for i in range(n):
        _evaluate(points[i, 0], known_floor, best[3], table, best_parameters, curve[i])
    return best


@kernel
def _blur_width(parameters: np.ndarray, blur: bool) -> float:
    if blur:
        return np.exp(parameters[LN_BLUR])
    if parameters[FLOOR] >= 0:
        return 0.0
    if parameters[EXPONENT] <= 0:
        return np.inf
    # Gaussian blur lowers the curve by the law's value at two to three times its width.
    ln_lag = (np.log(-parameters[FLOOR]) - parameters[LN_AMPLITUDE]) / parameters[EXPONENT]
    return np.exp(ln_lag) / 2.5


@kernel
def _is_plausible(
    parameters: np.ndarray, blur: bool, width: float, first_x: float, last_x: float
) -> bool:
    """Blur must leave some lags clear. Where it is too fine to have a shape, it is a floor."""
    if parameters[FLOOR] < 0 and (blur or first_x < 2):
        return False
    return width * _LAGS_PAST_BLUR <= last_x and not (blur and width < _LEAST_BLUR)


@kernel
def _factor(
    covariance: np.ndarray, scatter: float, root: np.ndarray, log_determinants: np.ndarray
) -> None:
    """Take the Cholesky factor, whose top left corners serve every range with the same start."""
    for i in range(len(covariance)):
        for j in range(i + 1):
            rest = covariance[i, j]
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            root[i, j] = rest / root[j, j] if j < i else np.sqrt(max(rest, 0.0) + scatter**2)
        log_determinants[i + 1] = log_determinants[i] + 2 * np.log(root[i, i])


@kernel
def _evaluate(
    ln_x: float,
    known_floor: float,
    blur: bool,
    table: np.ndarray,
    parameters: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the four derivatives of the curve's logarithm at one point, and then the logarithm."""
    shape, by_exponent, by_blur = parameters[EXPONENT] * ln_x, ln_x, 0.0
    if blur:  # bilinear interpolation, which carries on past the table's edges
        row = (parameters[EXPONENT] - _FIRST_EXPONENT) / _EXPONENT_STEP
        column = (ln_x - parameters[LN_BLUR] - _FIRST_LN_LAG) / _LN_LAG_STEP
        i, j = max(0, min(int(row), _N_EXPONENTS - 2)), max(0, min(int(column), _N_LAGS - 2))
        down, across = table[i + 1, j] - table[i, j], table[i, j + 1] - table[i, j]
        twist = table[i + 1, j + 1] - table[i + 1, j] - across
        shape = table[i, j] + (row - i) * down + (column - j) * (across + (row - i) * twist)
        by_exponent = (down + (column - j) * twist) / _EXPONENT_STEP
        by_blur = -(across + (row - i) * twist) / _LN_LAG_STEP
    signal = np.exp(parameters[LN_AMPLITUDE] + shape)
    total = signal + known_floor + parameters[FLOOR]
    share = signal / total
    out[LN_AMPLITUDE], out[EXPONENT], out[LN_BLUR] = share, share * by_exponent, share * by_blur
    out[FLOOR], out[_LN_VALUE] = 1 / total, np.log(total)


@kernel
def _fit(
    points: np.ndarray,
    root: np.ndarray,
    known_floor: float,
    floor: bool,
    blur: bool,
    table: np.ndarray,
    budget: float,
    parameters: np.ndarray,
    work: np.ndarray,
) -> float:
    """Fit rows of (ln x, ln value) by Gauss-Newton steps, and return the misfit.

    It is infinite if the steps do not settle, or head for more than the budget.
    """
    equations, step, rows = work[:4], work[4], work[5:]
    if floor and not blur:
        _guess_with_floor(points, root, known_floor, parameters)
    else:
        _first_guess(points, known_floor, floor, blur, table, parameters, rows[0])
    least = np.inf
    for n_steps in range(25):
        equations[:] = 0
        misfit = 0.0
        for i in range(len(points)):
            row = rows[i]
            _evaluate(points[i, 0], known_floor, blur, table, parameters, row)
            row[FLOOR] *= floor
            row[_LN_VALUE] = points[i, 1] - row[_LN_VALUE]
            for k in range(5):  # whiten
                for j in range(i):
                    row[k] -= root[i, j] * rows[j, k]
                row[k] /= root[i, i]
            misfit += row[_LN_VALUE] ** 2
            for j in range(4):
                for k in range(5):
                    equations[j, k] += row[j] * row[k]
        if abs(misfit - least) <= 1e-3 + 1e-3 * misfit:
            return misfit
        if misfit < least:
            least = misfit
            pull = equations[0, 4], equations[1, 4], equations[2, 4], equations[3, 4]
            _solve(equations, step)
            expected = misfit
            for k in range(4):
                expected -= step[k] * pull[k]
            if expected > budget * (1 if n_steps > 1 else 3):
                break
            length = 1 / max(1.0, abs(step[EXPONENT]), abs(step[LN_BLUR]))
            for k in range(4):
                step[k] *= length
                parameters[k] += step[k]
        elif least == np.inf:
            break
        else:  # too far: go half of the way back
            for k in range(4):
                step[k] /= 2
                parameters[k] -= step[k]
    return np.inf


@kernel
def _first_guess(
    points: np.ndarray,
    known_floor: float,
    floor: bool,
    blur: bool,
    table: np.ndarray,
    parameters: np.ndarray,
    row: np.ndarray,
) -> None:
    """Put half of the first value down to noise, and draw the law through the ends."""
    first, last = np.exp(points[0, 1]), np.exp(points[-1, 1])
    first, last = max(first - known_floor, first / 8), max(last - known_floor, last / 8)
    noise = min(first, last) / 2 * floor
    exponent = np.log((last - noise) / (first - noise)) / (points[-1, 0] - points[0, 0])
    parameters[LN_AMPLITUDE] = parameters[FLOOR] = 0.0
    parameters[EXPONENT] = min(exponent, 1.0) if blur else exponent
    parameters[LN_BLUR] = points[0, 0] + np.log(max(exponent / 2, 0.3))
    middle = len(points) // 2 if blur else len(points) - 1
    _evaluate(points[middle, 0], 0.0, blur, table, parameters, row)
    value = np.exp(points[middle, 1])
    parameters[LN_AMPLITUDE] = np.log(max(value - known_floor - noise, value / 8)) - row[_LN_VALUE]
    parameters[FLOOR] = noise


@kernel
def _guess_with_floor(
    points: np.ndarray, root: np.ndarray, known_floor: float, parameters: np.ndarray
) -> None:
    """Try a few exponents, at each of which amplitude and floor are linear.

    A high floor and a low exponent trade off along a curved valley, which small steps follow badly.
    """
    least, parameters[LN_AMPLITUDE] = np.inf, np.nan
    for exponent in (0.1, 0.3, 0.6, 1.0, 1.5, 2.0, 4.0):
        n = x = xx = y = xy = yy = 0.0
        for i in range(len(points)):
            law, value = np.exp(exponent * points[i, 0]), np.exp(points[i, 1])
            weight = 1 / (value * root[i, i]) ** 2
            n, x, xx = n + weight, x + weight * law, xx + weight * law**2
            y, xy, yy = y + weight * value, xy + weight * law * value, yy + weight * value**2
        amplitude = (n * xy - x * y) / (n * xx - x**2)
        floor = (y - amplitude * x) / n
        misfit = yy - amplitude * xy - floor * y
        if misfit < least and amplitude > 0:
            least = misfit
            parameters[LN_AMPLITUDE], parameters[EXPONENT] = np.log(amplitude), exponent
            parameters[FLOOR] = floor - known_floor


@kernel
def _solve(equations: np.ndarray, solution: np.ndarray) -> None:
    """Solve the normal equations by elimination. A parameter with no effect stays as it is."""
    for j in range(4):
        for i in range(4):
            if i != j and equations[j, j] > 0:
                factor = equations[i, j] / equations[j, j]
                for k in range(5):
                    equations[i, k] -= factor * equations[j, k]
    for j in range(4):
        solution[j] = equations[j, 4] / equations[j, j] if equations[j, j] > 0 else 0.0
