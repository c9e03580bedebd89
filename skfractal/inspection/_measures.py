"""Pictures of what FractalFeatures measures in an image, and of what it leaves out."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from skfractal._images.margins import with_margin_hidden
from skfractal._images.picture import ImageLike
from skfractal._images.reading import prepare_in_place
from skfractal._kernels.texture.pixel_maps import measure_maps
from skfractal._parameters import check_number
from skfractal.features._fractal import MAX_OCTAVES, FractalFeatures
from skfractal.inspection._windows import read_for
from skfractal.models._parts import first_extractor


def measure_images(
    image: ImageLike, octave: int = 1, *, estimator: BaseEstimator | None = None
) -> dict[str, np.ndarray]:
    """Return a picture of each measure, such as ``dark_ridge``, at one octave.

    Parameters
    ----------
    image : array, path, bytes or Picture
        One image, which may be masked.
    octave : int, default=1
        As in the names of the columns. Octave k sees detail of about 2ᵏ pixels.
    estimator : extractor or estimator of images, default=None
        Read, resample and preprocess the image as this does. None is ``FractalFeatures()``.

    Returns
    -------
    dict of str to ndarray of shape (height, width)
        On the image's own pixels, in its units of brightness for a pixel of the octave. NaN where
        nothing is measured: in a narrow border, and under a mask.

    See Also
    --------
    skfractal.plot.MeasureDisplay : Draw them.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import inspection
    >>> image = np.random.default_rng(0).normal(size=(32, 32))
    >>> image[:, 12] -= 20  # a scratch
    >>> int(np.nanargmax(inspection.measure_images(image)["dark_ridge"][16]))
    12
    """
    check_number(octave, "octave", 0, MAX_OCTAVES - 1, whole=True)
    extractor = FractalFeatures() if estimator is None else first_extractor(estimator)
    raster, reading = read_for(extractor, image)
    stack = prepare_in_place(raster, reading)
    repair = "gradual" if getattr(extractor, "hot_pixels", "mend") == "mend" else None
    found = measure_maps(stack, int(octave), repair)
    return {name: _enlarged(maps[0], raster.shape) for name, maps in found.items()}


def find_repairs(image: ImageLike, *, estimator: BaseEstimator | None = None) -> Bunch:
    """Show which pixels of an image ``FractalFeatures`` keeps out of its averages.

    Its parameters ``margins`` and ``hot_pixels`` switch each repair off.

    Parameters
    ----------
    image : array, path, bytes or Picture
    estimator : FractalFeatures, or an estimator built on it, default=None
        None is ``FractalFeatures()``.

    Returns
    -------
    Bunch
        margin : ndarray of bool, of shape (height, width)
            The plain margin that is left out.
        hot_pixels : ndarray of shape (height, width)
            How far each pixel is moved to the median of its neighbours: 0 if not at all, up to 1
            for a hot pixel, and down to −1 for a dead one.

    See Also
    --------
    skfractal.io.find_data_bar : What is cut from a microscope's file.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import inspection
    >>> image = np.pad(np.random.default_rng(0).uniform(90, 110, (32, 32)), 4)
    >>> image[10, 20] = 255
    >>> found = inspection.find_repairs(image)
    >>> int(found.margin.sum()), np.argwhere(found.hot_pixels > 0.5).tolist()
    (576, [[10, 20]])
    """
    extractor = FractalFeatures() if estimator is None else first_extractor(estimator)
    if not isinstance(extractor, FractalFeatures):
        raise ValueError(f"estimator must be built on FractalFeatures; got {estimator!r}")
    raster, reading = read_for(extractor, image)
    without = with_margin_hidden(raster) if reading.strips_margins else raster
    shares = extractor.hot_pixel_shares(prepare_in_place(raster, reading))[0]
    return Bunch(
        margin=without.hidden() & ~raster.hidden(), hot_pixels=_enlarged(shares, raster.shape)
    )


def _enlarged(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Bring a map of a resampled image back to the image's own pixels."""
    if values.shape == shape:
        return values
    sides = zip(shape, values.shape, strict=True)
    return values[np.ix_(*(((np.arange(own) + 0.5) * new / own).astype(int) for own, new in sides))]
