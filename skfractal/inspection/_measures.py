"""Pictures of the measures that FractalFeatures describes."""

from typing import Any

import numpy as np

from skfractal._kernels.texture.measures import measure_maps
from skfractal._parameters import check_number
from skfractal.features._fractal import MAX_OCTAVES, FractalFeatures
from skfractal.inspection._windows import prepare_in_place, read_for
from skfractal.models._parts import first_extractor


def measure_images(image: Any, octave: int = 1, *, estimator: Any = None) -> dict[str, np.ndarray]:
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
    found = {name: maps[0] for name, maps in measure_maps(stack, int(octave), repair).items()}
    if stack.shape == raster.shape:
        return found
    sides = zip(raster.shape, stack.shape, strict=True)
    nearest = np.ix_(*(((np.arange(own) + 0.5) * new / own).astype(int) for own, new in sides))
    return {name: values[nearest] for name, values in found.items()}
