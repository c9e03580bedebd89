"""The singularity spectrum f(α)."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from skfractal._images.measuring import Measurement
from skfractal._kernels.masses.partition import Partition
from skfractal._parameters import check_choice
from skfractal.features._base import with_base_parameters
from skfractal.features._multifractal import MultifractalExtractor, with_multifractal_doc
from skfractal.features._scales import labels, with_ndim_doc

Output = Literal["spectrum", "summary"]

_NO_WIDTH = 1e-9


@with_base_parameters
@with_ndim_doc
@with_multifractal_doc
@dataclass(eq=False, repr=False)
class SingularitySpectrum(MultifractalExtractor):
    r"""The spectrum f(α) of an image's brightness, by the direct method of Chhabra and Jensen.

    With p a box's share of the mass and :math:`\mu = p^q / \sum p^q`, α(q) is the slope of
    :math:`\sum \mu \ln p` on ln r, and f(q) that of :math:`\sum \mu \ln \mu`.

    Parameters
    ----------
    q : float or sequence of float, default=None
        Orders, from -128 to 128. None is ``linspace(-10, 10, 41)``.
    {r}
    {edges}
    output : {"spectrum", "summary"}, default="spectrum"
        "spectrum" is α at each q, then f at each q. "summary" is ``alpha_0`` (α at q = 0),
        ``alpha_min``, ``alpha_max``, their difference ``width``, and ``asymmetry``: the spectrum's
        reach to the left of ``alpha_0`` less that to the right, over the width.
    {ndim}
    {base_parameters}

    {attributes}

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
