"""Removing slow changes of brightness and contrast."""

from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.utils import Tags

from skfractal._images.arrays import has_channels_first
from skfractal._images.batch import find_facts
from skfractal._images.extraction import Extraction
from skfractal._images.pixels import Pixels
from skfractal._images.reading import LazyPicture, Reading
from skfractal._images.transformer import INPUT_PARAMETERS_DOC, ImageTransformer
from skfractal._kernels.normalization import Normalization
from skfractal._parameters import check_number
from skfractal._public import with_shared_doc
from skfractal._runtime.cache import Measurements
from skfractal.io._checks import Crop

_READING_PARAMETERS = ("pixel_size", "channel_axis", "image_shape", "crop", "page")
MAX_WINDOW = 10_001


@with_shared_doc(input_parameters=INPUT_PARAMETERS_DOC)
class ImageNormalizer(ImageTransformer):
    """Give every neighbourhood of an image the same mean and standard deviation.

    A pixel x becomes ``mean + std * (x - m) / s``, rounded and clipped to uint8, where m and s are
    the mean and standard deviation of the window around it. Edges are mirrored, masked pixels are
    left out, and a flat region becomes ``mean``. ``fit`` learns only the pixel sizes.

    Given to an extractor as ``preprocess=``, it holds one image in memory at a time. As a step of
    its own, it returns them all.

    Parameters
    ----------
    window : int, default=129
        The side of the moving window, in pixels.
    mean : float, default=128
        The moving mean to impose.
    std : float, default=50
        The moving standard deviation to impose.
    {input_parameters}

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import ImageNormalizer
    >>> dim_stripes = np.tile([0.01, 0.02], (4, 3))
    >>> ImageNormalizer(window=2).fit_transform([dim_stripes])[0, 0]
    array([128, 178,  78, 178,  78, 178], dtype=uint8)
    """

    _output_container: str | None = None

    def __init__(
        self,
        window: int = 129,
        mean: float = 128,
        std: float = 50,
        *,
        pixel_size: float | None = None,
        channel_axis: int | None = None,
        image_shape: tuple[int, ...] | None = None,
        crop: Crop = "auto",
        page: int | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.window = window
        self.mean = mean
        self.std = std
        self.pixel_size = pixel_size
        self.channel_axis = channel_axis
        self.image_shape = image_shape
        self.crop = crop
        self.page = page
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters, any arrays in X and the headers of its files."""
        extraction = self._start(X, reset=True)
        self._learn_pixel_sizes(extraction)
        arrays = [index for index, picture in extraction.pictures.items() if picture.file is None]
        as_given = super()._reading()._replace(pixel_size=None, sizes_seen=None)
        Extraction(extraction.images, as_given).run(find_facts, arrays)
        return self

    def transform(self, X: Any) -> Any:
        """Normalise each image by itself.

        Parameters
        ----------
        X : collection of images
            A stack or list of arrays, file paths, or flattened rows.

        Returns
        -------
        ndarray or list
            uint8 images, masked where X is: a stack if they have one shape, and otherwise a list.
            Flattened rows come back as rows. Under ``set_output``, other forms come back as the
            one column "image".
        """
        found = self._start(X, reset=False).run(_pixels_task)
        pictures = [found[index] for index in range(len(found))]
        if self._takes_rows(X):
            return _stack(pictures).reshape(len(pictures), -1)
        in_table = (self._output_container or get_config()["transform_output"]) != "default"
        if not in_table and len({pixels.facts.shape for pixels in pictures}) == 1:
            return _stack(pictures)
        images = [_stack([pixels])[0] for pixels in pictures]
        return np.fromiter(images, dtype=object)[:, np.newaxis] if in_table else images

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container of the output, as for any scikit-learn transformer."""
        self._output_container = transform or self._output_container
        return super().set_output(transform=transform)

    def __sklearn_clone__(self) -> Self:
        return super().__sklearn_clone__().set_output(transform=self._output_container)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return a name for each pixel of flattened rows, and otherwise "image"."""
        names = self._pixel_names(input_features)
        if names is None or self.image_shape is None:
            return np.array(["image"], dtype=object)
        shape = self.image_shape
        if len(shape) == 2:
            return names
        first = has_channels_first(shape, self.channel_axis)
        return names[: shape[1] * shape[2]] if first else names[:: shape[2]]

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self.window, "window", 2, MAX_WINDOW, whole=True)
        check_number(self.mean, "mean", 0, 255)
        check_number(self.std, "std", 0, exclusive=True)

    def _check_as_preprocess(self) -> None:
        """Refuse settings for reading, which would be lost: the extractor has read the image."""
        self._check_parameters()
        defaults = vars(ImageNormalizer())
        for name in _READING_PARAMETERS:
            if not np.array_equal(getattr(self, name), defaults[name]):
                raise ValueError(
                    f"preprocess has {name}={getattr(self, name)!r}, but it is the extractor that "
                    f"reads the images; set {name} there"
                )

    def _normalization(self) -> Normalization:
        return Normalization(int(self.window), float(self.mean), float(self.std))

    def _reading(self) -> Reading:
        return super()._reading()._replace(normalization=self._normalization())

    def _upgrade_from_0_1(self) -> None:
        super()._upgrade_from_0_1()
        self._stored_by_0_1 = True  # it kept nothing that shows whether it was fitted
        self._output_container = vars(self).get("_sklearn_output_config", {}).get("transform")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.transformer_tags.preserves_dtype = []
        return tags


def _pixels_task(pictures: list[LazyPicture], cache: Measurements) -> list[Pixels | Exception]:
    facts = find_facts(pictures, cache)
    pairs = zip(pictures, facts, strict=True)
    return [known if isinstance(known, Exception) else picture.pixels() for picture, known in pairs]


def _stack(pictures: list[Pixels]) -> np.ndarray:
    stack = np.stack([pixels.values for pixels in pictures])
    if all(pixels.visible is None for pixels in pictures):
        return stack
    hidden = np.zeros(stack.shape, bool)
    for mask, pixels in zip(hidden, pictures, strict=True):
        mask[:] = pixels.visible is not None and pixels.visible == 0
    return np.ma.array(stack, mask=hidden)
