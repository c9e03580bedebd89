"""Multifractal detrended fluctuation analysis."""

import warnings
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from skfractal._images.measuring import Measurement
from skfractal._images.runner import Runner, as_table
from skfractal._kernels.detrending import log_fluctuations
from skfractal._kernels.lines import fit_slopes
from skfractal._kernels.stack import Stack
from skfractal._parameters import check_choice, check_number
from skfractal._warnings import NoScalingWarning
from skfractal.features._base import FeatureExtractor, with_base_parameters
from skfractal.features._scales import as_orders, as_sizes, labels
from skfractal.features._survey import Survey

Output = Literal["exponents", "log_fluctuations"]

_DEFAULT_ORDERS = np.arange(-5.0, 6)
_JUDGED_ORDERS = 0.0, 2.0
_MOST_BEND = 0.125
"""How far ln F may leave its line, beyond what chance explains."""
_MAX_ORDER = 5
_MAX_SIZE = 2**31  # signals are far longer than images are wide


@with_base_parameters
@dataclass(eq=False, repr=False)
class DetrendedFluctuations(FeatureExtractor):
    r"""The generalized Hurst exponents h(q) of signals, images or volumes, by MF-DFA.

    The data, less their mean, are cut into segments of side r from both ends of every axis. Each
    segment is summed cumulatively along every axis, and F² is the variance of that sum about a
    polynomial of degree ``order`` in each axis. Over the segments,

    .. math:: F_q(r) = \langle F^q \rangle^{1/q} \propto r^{h(q)}

    with the geometric mean at q = 0. White noise has h = ndim / 2, and a profile or surface of
    Hurst exponent H has h = H + ndim.

    Parameters
    ----------
    q : float or sequence of float, default=None
        Orders of the mean, from -128 to 128. None is -5, -4, ..., 5.
    r : sequence of int, default=None
        Sides of the segments, each at least ``order + 2``. None is two sizes an octave, from 16
        for signals or 8 otherwise, up to an eighth of the shortest signal or a quarter of the
        shortest side. On small data they start lower, and end at 32 or more for signals and
        2 (order + 3) or more otherwise.
    order : int, default=1
        The degree of the polynomial, from 0 to 5. 1 ignores an offset, and 2 a slope too.
    ndim : {1, 2, 3}, default=2
        Whether each item of X is a signal, an image or a volume.
    output : {"exponents", "log_fluctuations"}, default="exponents"
        h(q), or the curves ln F_q(r) whose slopes they are, running over r within q.
    {base_parameters}

    Attributes
    ----------
    q_ : ndarray
    r_ : ndarray of int
        The orders and sizes in force.

    Warns
    -----
    NoScalingWarning
        If exponents are asked of curves that are no lines, as when a slow wave lies under noise.

    Notes
    -----
    A segment that is about half flat or more, as in a dropout or a saturated patch, would rule
    negative q. It is left out for q ≤ 0, has the weight q² up to q = 1, and counts in full above.

    Under a mask, a segment counts if at least half of it is visible. Its hidden values are put on
    the trend of the visible ones, and F² is divided by the share that is visible.

    References
    ----------
    .. [1] Kantelhardt et al., "Multifractal detrended fluctuation analysis of nonstationary time
       series", Physica A 316 (2002), 87-114.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import DetrendedFluctuations
    >>> noise = np.random.default_rng(0).normal(size=50_000)
    >>> dfa = DetrendedFluctuations(q=[0, 2], ndim=1)
    >>> dfa.fit_transform([noise, noise.cumsum()]).round(1)
    array([[0.5, 0.5],
           [1.5, 1.5]])
    >>> dfa.get_feature_names_out().tolist()
    ['h_q0', 'h_q2']
    """

    q: ArrayLike | None = None
    r: ArrayLike | None = None
    order: int = 1
    ndim: int = 2
    _: KW_ONLY
    output: Output = "exponents"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self.order, "order", 0, _MAX_ORDER, whole=True)
        check_choice(self.output, "output", get_args(Output))
        as_orders(self.q, _DEFAULT_ORDERS)
        self._given_sizes()

    def _given_sizes(self) -> np.ndarray | None:
        least = 2 if self.output == "exponents" else 1
        return as_sizes(self.r, whole=True, least=least, within=(self.order + 2, _MAX_SIZE))

    def _default_sizes(self, side: int) -> np.ndarray:
        least, most = (16, side // 8) if self.ndim == 1 else (8, side // 4)
        if most < 4 * least:
            # Data too small even for these are refused, by name, when they are measured.
            most = max(min(4 * least, side // 2), 32 if self.ndim == 1 else 2 * (self.order + 3))
            least = max(most // 4, self.order + 3)
        n_sizes = int(2 * np.log2(most / least)) + 1
        return np.unique(np.geomspace(least, most, n_sizes).round().astype(np.int64))

    def _settle(self, survey: Survey) -> None:
        self.q_, given = as_orders(self.q, _DEFAULT_ORDERS), self._given_sizes()
        self.r_ = self._default_sizes(survey.shortest_side) if given is None else given

    def _feature_names(self) -> list[str]:
        if self.output == "exponents":
            return [f"h_q{q}" for q in labels(self.q_)]
        return [f"lnF_q{q}_r{size}" for q in labels(self.q_) for size in self.r_]

    def _measurement(self) -> Measurement:
        q, r = tuple(self.q_.tolist()), tuple(self.r_.tolist())
        rows = _exponent_rows if self.output == "exponents" else _curve_rows
        return Measurement(rows, (q, r, int(self.order)))

    def _as_table(self, runner: Runner, rows: dict[int, bytes]) -> np.ndarray:
        """Take the last number off each row of exponents, and warn if it shows a bend."""
        if self.output != "exponents" or not rows:
            return super()._as_table(runner, rows)
        table, places = as_table(rows.values()), np.array(list(rows))
        if len(bent := places[table[:, -1] > _MOST_BEND]):
            warnings.warn(
                f"The curve of ln F on ln r is no line for {len(bent)} of the {runner.n_images} "
                f"items of X, first for item {bent.min()}, so h(q) is no exponent there. Raise "
                'order to remove a trend, or choose r from output="log_fluctuations"',
                NoScalingWarning,
                stacklevel=4,
            )
        exponents = {place: row[: -table.itemsize] for place, row in rows.items()}
        return super()._as_table(runner, exponents)


def _curve_rows(stack: Stack, q: tuple[float, ...], r: tuple[int, ...], order: int) -> np.ndarray:
    return log_fluctuations(stack, np.array(q), r, order).reshape(len(stack.pixels), -1)


def _exponent_rows(
    stack: Stack, q: tuple[float, ...], r: tuple[int, ...], order: int
) -> np.ndarray:
    """Return h(q), and then how far the curves bend.

    A trend bends them at every q. One large jump bends only F_2, and sparse events only F_0.
    """
    orders = q + tuple(judged for judged in _JUDGED_ORDERS if judged not in q)
    curves = log_fluctuations(stack, np.array(orders), r, order)
    projection, chance = _bend_test(stack.shape, r, order)
    judged = curves[:, [orders.index(each) for each in _JUDGED_ORDERS]]
    bends = np.abs(np.einsum("nqs,st->nqt", judged, projection)) - chance
    return np.column_stack([fit_slopes(np.array(r), curves[:, : len(q)]), bends.max(2).min(1)])


@lru_cache(maxsize=16)
def _bend_test(
    shape: tuple[int, ...], r: tuple[int, ...], order: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix that takes a curve to its bend, and how much of that chance explains.

    The bend is the best cubic less the best line, which passes over the zigzag of a cascade. Few
    segments give a noisy mean, and short ones lose much of their variance to the trend.
    """
    sizes = np.array(r, np.float64)
    curved = np.linalg.qr(np.vander(np.log(sizes), 4, increasing=True))[0][:, 2:]
    n_segments = (np.array(shape)[:, np.newaxis] // sizes).prod(axis=0)
    return curved @ curved.T, 0.5 / np.sqrt(n_segments) + 2 * ((order + 1) / sizes) ** 2
