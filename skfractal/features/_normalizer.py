"""Removing slow changes of brightness and contrast."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from skfractal._images.arrays import has_channels_first
from skfractal._images.collection import Images
from skfractal._images.estimator import INPUT_PARAMETERS_DOC, ImageEstimator, stacked_if_alike
from skfractal._images.reading import Reading
from skfractal._images.runner import Job, Runner
from skfractal._kernels.normalization import Normalization
from skfractal._kernels.stack import Stack
from skfractal._parameters import check_number, with_shared_doc

_READING_PARAMETERS = ("pixel_size", "channel_axis", "image_shape", "crop", "page")
MAX_WINDOW = 10_001


@with_shared_doc(input_parameters=INPUT_PARAMETERS_DOC)
@dataclass(eq=False, repr=False)
class ImageNormalizer(TransformerMixin, ImageEstimator):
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

    window: int = 129
    mean: float = 128
    std: float = 50

    def fit(self, X: Images, y: object = None) -> Self:
        """Check the parameters, any arrays in X and the headers of its files."""
        runner = self._start(X, reset=True, again=True)
        arrays = [source.index for source in runner.sources() if source.file is None]
        as_given = Reading(channel_axis=self.channel_axis)
        Runner(runner.images, as_given).run(Job(layout=True), arrays)
        self._learn_pixel_sizes(runner)
        return self

    def transform(self, X: Images) -> np.ndarray | list[np.ndarray]:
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
        found = self._start(X, reset=False).run(Job(function=_as_image)).results
        images = [found[place] for place in range(len(found))]
        if self._takes_rows(X):
            return np.reshape(stacked_if_alike(images), (len(images), -1))
        if (self._container() or get_config()["transform_output"]) != "default":
            return np.fromiter(images, dtype=object)[:, np.newaxis]
        return stacked_if_alike(images)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container of the output, as for any scikit-learn transformer."""
        self._output_container: str | None = transform or self._container()
        return super().set_output(transform=transform)

    def __sklearn_clone__(self) -> Self:
        return super().__sklearn_clone__().set_output(transform=self._container())

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return a name for each pixel of flattened rows, and otherwise "image"."""
        names = pixel_names(self, input_features)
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

    def _own_reading(self) -> dict[str, object]:
        return {"normalization": Normalization(int(self.window), float(self.mean), float(self.std))}

    def _container(self) -> str | None:
        return getattr(self, "_output_container", None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.transformer_tags.preserves_dtype = []
        return tags


def pixel_names(estimator: ImageEstimator, input_features: ArrayLike | None) -> np.ndarray | None:
    """Return the checked names of the input columns, if it was fitted on flattened rows."""
    if not hasattr(estimator, "n_features_in_"):
        return None
    return OneToOneFeatureMixin.get_feature_names_out(estimator, input_features)


def _as_image(stack: Stack) -> np.ndarray:
    image = stack.pixels[0].copy()
    return image if stack.visible is None else np.ma.array(image, mask=stack.visible[0] == 0)
