"""What a single slope leaves out of each log-log curve."""

import numpy as np

from skfractal._images.measuring import Measurement
from skfractal._kernels.lines import fit_lines
from skfractal._kernels.masses.partition import Partition
from skfractal.features._base import with_base_parameters
from skfractal.features._multifractal import MultifractalExtractor, with_multifractal_doc
from skfractal.features._scales import labels, with_ndim_doc


@with_base_parameters
@with_ndim_doc
@with_multifractal_doc
class MultifractalFluctuations(MultifractalExtractor):
    """The residuals f(q, r) of ln Z(q, r) from its line on ln r.

    Z is that of :class:`GeneralizedDimensions`. Columns run over r within q. They are exactly 0 at
    q = 1, and at q = 0 if no box is empty.

    Parameters
    ----------
    q : float or sequence of float, default=None
        Orders, from -128 to 128. None is the paper's ``linspace(0, 15, 15)``.
    {r}
    edges : {"auto", "rescale", "keep"}, default="auto"
        "rescale" uses the whole boxes of a grid and scales up to the image's area; "keep" uses
        partial boxes too. Each column belongs to one grid, so "auto" is "rescale" for shapes too.
    {ndim}
    {base_parameters}

    {attributes}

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
