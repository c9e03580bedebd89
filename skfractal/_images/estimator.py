"""What every estimator that takes images has in common."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from skfractal._images.arrays import CHANNELS_FIRST, CHANNELS_LAST
from skfractal._images.collection import Images, as_sequence, as_stream, holds_rows, rows_as_array
from skfractal._images.faults import Fault
from skfractal._images.reading import Reading, Source
from skfractal._images.resampling import range_of
from skfractal._images.runner import Runner
from skfractal._parameters import check_number
from skfractal._raster import Raster
from skfractal._runtime.parallel import count_workers, run_tasks
from skfractal._storage import StoredEstimator
from skfractal.io._checks import Crop, check_options

T = TypeVar("T")

INPUT_PARAMETERS_DOC = """\
pixel_size : float, default=None
    Resample each picture to square pixels of this many metres, and refuse any that is coarser or
    states no size. None resamples nothing, and refuses stated sizes that ``fit`` did not span.
channel_axis : int, default=None
    Where an array has its channels: 0 or 1 for first, -1 for last. None works where only one of
    the two could hold them, being at most 4 long.
image_shape : tuple of int, default=None
    The shape of an image, if each row of X is a flattened one.
crop : "auto", int, tuple or None, default="auto"
    What to cut from files, as in :func:`skfractal.io.read_image`. Arrays are never cropped.
page : int, default=None
    Which page to read from files that have several.
n_jobs : int, default=None
    Threads to use; -1 is every core. None is one, or what ``joblib.parallel_config`` says.
verbose : int, default=0
    Show a progress bar if not 0."""


@dataclass(eq=False, repr=False, kw_only=True)
class ImageEstimator(StoredEstimator):
    """An estimator that reads images in any form. A subclass is a dataclass of parameters."""

    pixel_size: float | None = None
    channel_axis: int | None = None
    image_shape: tuple[int, ...] | None = None
    crop: Crop = "auto"
    page: int | None = None
    n_jobs: int | None = None
    verbose: int = 0

    ndim = 2  # a parameter of those that also take signals and volumes

    def _check_parameters(self) -> None:
        check_number(self.ndim, "ndim", 1, 3, whole=True)
        check_number(self.pixel_size, "pixel_size", 0, exclusive=True, optional=True)
        check_number(self.channel_axis, "channel_axis", whole=True, optional=True)
        if self.channel_axis not in (None, *CHANNELS_FIRST, *CHANNELS_LAST):
            raise ValueError(
                "channel_axis must be None, 0 or 1 for channels first, or -1 for channels last; "
                f"got {self.channel_axis!r}"
            )
        shape = self.image_shape
        if shape is not None and not (
            np.iterable(shape)
            and len(shape) in ((2, 3) if self.ndim == 2 else (self.ndim,))
            and all(isinstance(side, Integral) and side > 0 for side in shape)
        ):
            raise ValueError(
                f"image_shape must be None or {self.ndim} sides, with the channels of a colour "
                f"image first or last; got {shape!r}"
            )
        check_options(self.crop, self.page)
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            raise ValueError(f"n_jobs must be None or a whole number, not 0; got {self.n_jobs!r}")
        if not isinstance(self.verbose, bool):
            check_number(self.verbose, "verbose", 0, whole=True)

    def _own_reading(self) -> dict[str, object]:
        """Return the fields of ``Reading`` that a subclass sets, such as its preprocessing."""
        return {}

    def _takes_rows(self, X: Images) -> bool:
        return self.image_shape is not None and holds_rows(X)

    def _collect(self, X: Any, *, reset: bool) -> Iterable[object]:
        """Check the parameters, and return the images of X for one pass."""
        self._check_parameters()
        if reset:
            learnt = {"n_features_in_", "feature_names_in_", "pixel_size_range_", "_fixed_reading"}
            for stale in vars(self).keys() & learnt:
                delattr(self, stale)
        if self._takes_rows(X):
            is_masked = np.ma.isMaskedArray(X) or (
                isinstance(X, list | tuple) and any(map(np.ma.isMaskedArray, X))
            )
            X = rows_as_array(X) if is_masked else X
            # NaN is left to the check of each image, which can name it.
            rows = validate_data(self, X, reset=reset, ensure_all_finite=False)
            X = np.ma.array(rows, mask=X.mask) if is_masked else rows
        shape, n_bands = tuple(getattr(X, "shape", ())), getattr(self, "n_bands_", 1)
        if not reset and len(shape) == 3 and shape[0] == n_bands > 1:
            raise ValueError(
                f"X has shape {shape}, which may be one image with the {n_bands} bands seen in "
                f"fit. Pass one image as [image], or {n_bands} grey images as a list."
            )
        return as_stream(X, self.image_shape, self.ndim)

    def _start(
        self, X: Images, *, reset: bool, again: bool = False, skip_faults: bool = False
    ) -> Runner:
        """Check all of X that can be checked unread. With ``again``, it may be read many times."""
        images = self._collect(X, reset=reset)
        return Runner(
            as_sequence(images) if again else images,
            _reading(self),
            fits=reset,
            skip_faults=skip_faults,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )

    def _learn_pixel_sizes(self, runner: Runner) -> None:
        resampled = self.pixel_size and [(float(self.pixel_size),) * self.ndim]
        self.pixel_size_range_ = range_of(resampled or runner.pixel_sizes.values())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = self.image_shape is not None or self.ndim == 1
        tags.input_tags.three_d_array = self.ndim == 2
        tags.input_tags.string = self.ndim != 1 and not tags.input_tags.two_d_array
        return tags


def reading_of(estimator: ImageEstimator) -> Reading:
    """Check an estimator's parameters, and return how it reads an image."""
    estimator._check_parameters()
    return _reading(estimator)


def images_of(estimator: ImageEstimator, X: Images, *, reset: bool = False) -> Sequence:
    """Return the images of X as an estimator takes it, unread, for any number of passes."""
    return as_sequence(estimator._collect(X, reset=reset))


def for_each_raster(
    estimator: ImageEstimator, images: Iterable[object], function: Callable[[int, Raster], T]
) -> Iterator[T]:
    """Yield what a function makes of each image and its place in X; name the image in any error."""
    reading = reading_of(estimator)

    def run(task: tuple[int, object]) -> T:
        try:
            return function(task[0], Source(*task, reading).read())
        except (ValueError, OSError) as error:
            Fault(*task, error).raise_error()

    return run_tasks(run, enumerate(images), count_workers(estimator.n_jobs))


def stacked_if_alike(arrays: list[np.ndarray]) -> np.ndarray | list[np.ndarray]:
    """Return an array for each image as one stack, unless their shapes differ."""
    if len(arrays) == 1:
        return arrays[0][np.newaxis]
    join = np.ma.stack if any(map(np.ma.isMaskedArray, arrays)) else np.stack
    return join(arrays) if len({array.shape for array in arrays}) == 1 else arrays


def _reading(estimator: ImageEstimator) -> Reading:
    crop, shape = estimator.crop, estimator.image_shape
    seen = getattr(estimator, "pixel_size_range_", None)
    # A fitted model may read in ways that no parameter stands for, until it is fitted again.
    settings: dict = estimator._own_reading() | getattr(estimator, "_fixed_reading", {})
    return Reading(
        ndim=int(estimator.ndim),
        channel_axis=estimator.channel_axis,
        crop=tuple(crop) if isinstance(crop, list | np.ndarray) else crop,
        page=estimator.page,
        pixel_size=estimator.pixel_size,
        sizes_seen=None if seen is None else (tuple(seen[0]), tuple(seen[1])),
        image_shape=None if shape is None else tuple(shape),
        **settings,
    )
