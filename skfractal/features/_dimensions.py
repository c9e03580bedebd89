"""The generalized (Rényi) dimensions."""

import numpy as np

from skfractal._images.measuring import Measurement
from skfractal._kernels.masses.partition import Partition
from skfractal.features._base import with_base_parameters
from skfractal.features._multifractal import MultifractalExtractor, with_multifractal_doc
from skfractal.features._scales import labels, with_ndim_doc

_NEAR_ONE = 1e-4


@with_base_parameters
@with_ndim_doc
@with_multifractal_doc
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
    {r}
    {edges}
    {ndim}
    {base_parameters}

    {attributes}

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
        places = tuple(np.flatnonzero(near_one).tolist())
        return self._measure_with(_dimensions, orders, bool(places), places)


def _dimensions(partition: Partition, near_one: tuple[int, ...]) -> np.ndarray:
    places, divisors = list(near_one), partition.q - 1
    divisors[places] = 1
    dimensions = partition.tau() / divisors
    if places:
        dimensions[:, places] = partition.alpha()[:, places]
    return dimensions
