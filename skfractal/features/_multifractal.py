"""The extractors that read the partition function Z(q, r): D_q, its residuals, and f(α)."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from skfractal._images.measuring import Measurement
from skfractal._images.shapes import Foreground
from skfractal._kernels.grid import Boxes
from skfractal._kernels.lines import fit_lines
from skfractal._kernels.partition import Partition
from skfractal._parameters import check_choice
from skfractal.features._base import FeatureExtractor, with_base_parameters
from skfractal.features._box_masses import Columns, Masses, ShapeRule, mass_rows, mass_scans
from skfractal.features._scales import HALF_OCTAVES, as_orders, as_sizes, labels, sizes_that_fit
from skfractal.features._survey import Survey

Edges = Literal["auto", "rescale", "keep", "centred"]
Output = Literal["spectrum", "summary"]

_NEAR_ONE = 1e-4
_NO_WIDTH = 1e-9
_GRID_SIZES = {1: HALF_OCTAVES[1] * 1.0, 2: np.geomspace(4, 75, 67), 3: HALF_OCTAVES[3] * 1.0}
_CENTRED_SIZES = {
    1: (5, 9, 19, 37, 75, 149, 299, 599, 1199),
    2: (5, 9, 19, 37, 75),
    3: (3, 5, 9, 15, 25),
}


@dataclass(eq=False, repr=False)
class MultifractalExtractor(FeatureExtractor):
    """An extractor of orders ``q`` over sizes ``r``; all of them share one scan of an image."""

    _default_q: ClassVar[np.ndarray]
    _centres_boxes: ClassVar[bool] = True

    q: ArrayLike | None = None
    r: ArrayLike | None = None
    edges: Edges = "auto"
    _: KW_ONLY
    ndim: int = 2

    def _check_parameters(self) -> None:
        super()._check_parameters()
        rules = tuple(rule for rule in get_args(Edges) if self._centres_boxes or rule != "centred")
        check_choice(self.edges, "edges", rules)
        as_orders(self.q, self._default_q)
        as_sizes(self.r, whole=self.edges == "centred")

    def _settle(self, survey: Survey) -> None:
        self.q_ = as_orders(self.q, self._default_q)
        given, preferred = as_sizes(self.r, whole=False), _GRID_SIZES[self.ndim]
        self.r_ = sizes_that_fit(preferred, survey.shortest_side) if given is None else given
        self._size_fade = 0.1 if self.ndim > 1 else 0.0

    def _foreground(self) -> Foreground:
        return "auto"

    def _measure_with(self, columns: Columns, q: np.ndarray, with_alpha: bool) -> Measurement:
        """Describe the measurement ``columns(partition at these orders)``."""
        grid = Boxes(tuple(self.r_.tolist()), self.edges == "keep")
        rule = ShapeRule() if self.edges in ("auto", "centred") else None
        if rule is not None and self._centres_boxes and self.r is None:
            rule = ShapeRule(
                _CENTRED_SIZES[self.ndim], True, self.edges == "centred", self._size_fade
            )
        elif self.edges == "centred":
            rule = ShapeRule(tuple(map(round, grid.r)), False, True)
        masses = Masses(grid, rule, tuple(q.tolist()), with_alpha, columns)
        return Measurement(mass_rows, (masses,), mass_scans)


@with_base_parameters
class GeneralizedDimensions(MultifractalExtractor):
    r"""The generalized dimensions D_q of an image's brightness, taken as a mass.

    With p a box's share of the mass, and empty boxes left out,

    .. math:: Z(q, r) = c(r) \sum_{boxes} p^q, \qquad D_q = \frac{1}{q - 1} \frac{d \ln Z}{d \ln r}

    which is smooth through q = 1. Negative q is ruled by the darkest box, so it is touchy on grey
    images with empty regions that the grid cuts. A shape is measured without a grid by default.

    Parameters
    ----------
    q : float or sequence of float, default=None
        Orders, from -128 to 128. None is the paper's ``linspace(-40, 60, 93)``.
    r : sequence of float, default=None
        Box sizes in pixels; a pixel that a box cuts is shared by area. None is the paper's
        ``geomspace(4, 75, 67)`` for images, and two to an octave from 4 to 1024 for signals and
        from 2 to 32 for volumes, as far as they fit.
    edges : {"auto", "rescale", "keep", "centred"}, default="auto"
        "rescale" uses the whole boxes of a grid and scales up to the image's area; "keep" uses
        partial boxes too. "centred" is for shapes, which have 0 and one other value, and whose
        edges a grid cuts into slivers. It centres a box on each of the shape's pixels; ``r`` must
        then be whole, and None is 5, 9, 19, 37 and 75 for images, as far as they fit each shape.
        "auto" is "centred" for a shape if ``r`` is None, and otherwise "rescale". Both of those
        first rid a shape of stray pixels and of JPEG's ripples.
    ndim : {1, 2, 3}, default=2
        Whether X holds signals, images or volumes. A TIFF of several pages is a volume.
    {base_parameters}

    Attributes
    ----------
    q_ : ndarray
        The orders in force.
    r_ : ndarray
        The sizes of the grids in force.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import GeneralizedDimensions
    >>> weights = np.array([[0.1, 0.2], [0.3, 0.4]])
    >>> cascade = np.kron(weights, np.kron(weights, weights))
    >>> dimensions = GeneralizedDimensions(q=[0, 1, 2], r=[1, 2, 4])
    >>> dimensions.fit_transform([cascade]).round(3)
    array([[2.   , 1.846, 1.737]])
    >>> dimensions.get_feature_names_out().tolist()
    ['D_q0', 'D_q1', 'D_q2']
    """

    _default_q = np.linspace(-40, 60, 93)

    def _feature_names(self) -> list[str]:
        return [f"D_q{q}" for q in labels(self.q_)]

    def _measurement(self) -> Measurement:
        # tau(1) = 0 and its derivative is alpha, so near 1 the midpoint rule replaces 0 / 0.
        near_one = np.abs(self.q_ - 1) < _NEAR_ONE
        orders = np.where(near_one, (self.q_ + 1) / 2, self.q_)
        return self._measure_with(_dimensions, orders, bool(near_one.any()))


def _dimensions(partition: Partition) -> np.ndarray:
    near_one = np.abs(partition.q - 1) < _NEAR_ONE
    dimensions = partition.tau() / np.where(near_one, 1, partition.q - 1)
    if near_one.any():
        dimensions[:, near_one] = partition.alpha()[:, near_one]
    return dimensions


@with_base_parameters
class MultifractalFluctuations(MultifractalExtractor):
    """The residuals f(q, r) of ln Z(q, r) from its line on ln r.

    Z is that of :class:`GeneralizedDimensions`. Columns run over r within q. They are exactly 0 at
    q = 1, and at q = 0 if no box is empty.

    Parameters
    ----------
    q : float or sequence of float, default=None
        Orders, from -128 to 128. None is the paper's ``linspace(0, 15, 15)``.
    r : sequence of float, default=None
        Box sizes in pixels, as for :class:`GeneralizedDimensions`.
    edges : {"auto", "rescale", "keep"}, default="auto"
        "rescale" uses the whole boxes of a grid and scales up to the image's area; "keep" uses
        partial boxes too. Each column belongs to one grid, so "auto" is "rescale" for shapes too,
        once they are rid of stray pixels and of JPEG's ripples.
    ndim : {1, 2, 3}, default=2
        Whether X holds signals, images or volumes. A TIFF of several pages is a volume.
    {base_parameters}

    Attributes
    ----------
    q_ : ndarray
        The orders in force.
    r_ : ndarray
        The sizes of the grids in force.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import MultifractalFluctuations
    >>> checkers = np.tile(np.eye(2), (4, 4))
    >>> fluctuations = MultifractalFluctuations(q=2, r=[1, 2, 4])
    >>> fluctuations.fit_transform([checkers]) / np.log(2) * 6
    array([[ 1., -2.,  1.]])
    >>> fluctuations.get_feature_names_out().tolist()
    ['f_q2_r1', 'f_q2_r2', 'f_q2_r4']
    """

    _default_q = np.linspace(0, 15, 15)
    _centres_boxes = False

    def _feature_names(self) -> list[str]:
        sizes = labels(self.r_)
        return [f"f_q{q}_r{r}" for q in labels(self.q_) for r in sizes]

    def _measurement(self) -> Measurement:
        return self._measure_with(_fluctuations, self.q_, False)


def _fluctuations(partition: Partition) -> np.ndarray:
    residuals = fit_lines(partition.r, partition.log_z()).residuals
    return residuals.reshape(len(residuals), -1)


@with_base_parameters
@dataclass(eq=False, repr=False)
class SingularitySpectrum(MultifractalExtractor):
    r"""The spectrum f(α) of an image's brightness, by the direct method of Chhabra and Jensen.

    With p a box's share of the mass and :math:`\mu = p^q / \sum p^q`, α(q) is the slope of
    :math:`\sum \mu \ln p` on ln r, and f(q) that of :math:`\sum \mu \ln \mu`.

    Parameters
    ----------
    q : float or sequence of float, default=None
        Orders, from -128 to 128. None is ``linspace(-10, 10, 41)``.
    r : sequence of float, default=None
        Box sizes in pixels, as for :class:`GeneralizedDimensions`.
    edges : {"auto", "rescale", "keep", "centred"}, default="auto"
        How boxes are laid, as for :class:`GeneralizedDimensions`.
    output : {"spectrum", "summary"}, default="spectrum"
        "spectrum" is α at each q, then f at each q. "summary" is ``alpha_0`` (α at q = 0),
        ``alpha_min``, ``alpha_max``, their difference ``width``, and ``asymmetry``: the spectrum's
        reach to the left of ``alpha_0`` less that to the right, over the width.
    ndim : {1, 2, 3}, default=2
        Whether X holds signals, images or volumes. A TIFF of several pages is a volume.
    {base_parameters}

    Attributes
    ----------
    q_ : ndarray
        The orders in force.
    r_ : ndarray
        The sizes of the grids in force.

    References
    ----------
    Chhabra and Jensen (1989). Direct determination of the f(α) singularity spectrum. Physical
    Review Letters 62, 1327-1330.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import SingularitySpectrum
    >>> weights = np.array([[0.1, 0.2], [0.3, 0.4]])
    >>> cascade = np.kron(weights, np.kron(weights, weights))
    >>> spectrum = SingularitySpectrum(q=[0, 1], r=[1, 2, 4])
    >>> spectrum.fit_transform([cascade]).round(3)
    array([[2.176, 1.846, 2.   , 1.846]])
    >>> spectrum.get_feature_names_out().tolist()
    ['alpha_q0', 'alpha_q1', 'f_alpha_q0', 'f_alpha_q1']
    """

    _default_q = np.linspace(-10, 10, 41)

    output: Output = "spectrum"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice(self.output, "output", get_args(Output))

    def _feature_names(self) -> list[str]:
        if self.output == "summary":
            return ["alpha_0", "alpha_min", "alpha_max", "width", "asymmetry"]
        return [f"{name}_q{q}" for name in ("alpha", "f_alpha") for q in labels(self.q_)]

    def _measurement(self) -> Measurement:
        if self.output == "summary":
            return self._measure_with(_summary, np.append(self.q_, 0), True)
        return self._measure_with(_spectrum, self.q_, True)


def _spectrum(partition: Partition) -> np.ndarray:
    alpha = partition.alpha()
    # ln μ = q ln p - ln Z, so this is the direct method, with no differencing in q.
    return np.hstack([alpha, partition.q * alpha - partition.tau()])


def _summary(partition: Partition) -> np.ndarray:
    """Describe the spectrum, given that the last order is 0."""
    alpha = partition.alpha()
    centre, low, high = alpha[:, -1], alpha.min(axis=1), alpha.max(axis=1)
    width = high - low
    asymmetry = np.where(width > _NO_WIDTH, 2 * centre - low - high, 0) / (width + (width == 0))
    return np.column_stack([centre, low, high, width, asymmetry])
