"""How gappy an image is at each scale."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from skfractal._images.measuring import Measurement
from skfractal._images.shapes import Foreground
from skfractal._kernels.gliding import lacunarity
from skfractal._kernels.stack import Stack
from skfractal._kernels.two_tones import clean_shapes
from skfractal._parameters import check_choice
from skfractal.features._base import FeatureExtractor, with_base_parameters
from skfractal.features._scales import as_sizes, sizes_that_fit
from skfractal.features._survey import Survey

_DEFAULT_SIZES = {1: 2 ** np.arange(1, 11), 2: 2 ** np.arange(1, 7), 3: 2 ** np.arange(1, 6)}


@with_base_parameters
@dataclass(eq=False, repr=False)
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
    ndim : {1, 2, 3}, default=2
        Whether X holds signals, images or volumes. A TIFF of several pages is a volume.
    clean : bool, default=True
        Whether an image of two tones, such as a mask, is first rid of stray pixels and of JPEG's
        ripples. False weighs every pixel as it is.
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

    r: ArrayLike | None = None
    _: KW_ONLY
    ndim: int = 2
    clean: bool = True

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice(self.clean, "clean", (True, False))
        as_sizes(self.r, whole=True, least=1)

    def _settle(self, survey: Survey) -> None:
        given, preferred = as_sizes(self.r, whole=True, least=1), _DEFAULT_SIZES[self.ndim]
        self.r_ = sizes_that_fit(preferred, survey.shortest_side) if given is None else given

    def _foreground(self) -> Foreground:
        return "auto"

    def _feature_names(self) -> list[str]:
        return [f"lacunarity_r{size}" for size in self.r_]

    def _measurement(self) -> Measurement:
        return Measurement(_lacunarities, (tuple(self.r_.tolist()), bool(self.clean)))


def _lacunarities(stack: Stack, r: tuple[int, ...], clean: bool) -> np.ndarray:
    masses = clean_shapes(stack)[0] if clean and not stack.is_binary else stack
    return lacunarity(masses, np.array(r, np.int64))
