"""How gappy an image is at each scale."""

from typing import Any, Literal

import numpy as np

from skfractal._images.batch import Batch, Measurement
from skfractal._images.shapes import Foreground
from skfractal._kernels.boxes.gliding import lacunarity
from skfractal.features._base import FeatureExtractor, OnError, with_base_parameters
from skfractal.features._scales import as_sizes, sizes_that_fit, with_ndim_doc
from skfractal.features._survey import Survey
from skfractal.io._checks import Crop

_DEFAULT_SIZES = {1: 2 ** np.arange(1, 11), 2: 2 ** np.arange(1, 7), 3: 2 ** np.arange(1, 6)}


@with_base_parameters
@with_ndim_doc
class Lacunarity(FeatureExtractor):
    r"""Gliding-box lacunarity of grey or binary images, signals or volumes.

    With b the summed brightness of a window of side r, over every position inside the image,

    .. math:: \Lambda(r) = E[b^2] / E[b]^2

    which is 1 for a flat image and grows as mass gathers into clumps with gaps between them.

    Parameters
    ----------
    r : int or sequence of int, default=None
        Window sizes in pixels. None is 2, 4, 8, ... as far as they fit, up to 64 for images, 1024
        for signals and 32 for volumes.
    {ndim}
    {base_parameters}

    Attributes
    ----------
    r_ : ndarray of int
        The window sizes in force.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import Lacunarity
    >>> checkers = np.tile(np.eye(2, dtype=bool), (4, 4))
    >>> Lacunarity(r=[1, 2]).fit_transform([checkers])
    array([[2., 1.]])
    """

    def __init__(
        self,
        r: Any = None,
        *,
        ndim: Literal[1, 2, 3] = 2,
        preprocess: Any = None,
        on_error: OnError = "raise",
        pixel_size: float | None = None,
        channel_axis: int | None = None,
        image_shape: tuple[int, ...] | None = None,
        crop: Crop = "auto",
        page: int | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            preprocess, on_error, pixel_size, channel_axis, image_shape, crop, page, n_jobs, verbose
        )
        self.r = r
        self.ndim = ndim

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.r is not None:
            as_sizes(self.r, whole=True, least=1)

    def _settle(self, survey: Survey) -> None:
        if self.r is None:
            self.r_ = sizes_that_fit(_DEFAULT_SIZES[self.ndim], survey.shortest_side)
        else:
            self.r_ = as_sizes(self.r, whole=True, least=1)

    def _foreground(self) -> Foreground:
        return "auto"

    def _feature_names(self) -> list[str]:
        return [f"lacunarity_r{size}" for size in self.r_]

    def _measurement(self) -> Measurement:
        return Measurement(_lacunarities, (tuple(self.r_.tolist()),))


def _lacunarities(batch: Batch, r: tuple[int, ...]) -> np.ndarray:
    return lacunarity(batch.grey, np.array(r))
