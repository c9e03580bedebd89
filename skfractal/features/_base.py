"""The base of every extractor: the way from X to a table."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skfractal._images.collection import Images
from skfractal._images.estimator import INPUT_PARAMETERS_DOC, ImageEstimator
from skfractal._images.faults import Fault, warn_of_faults
from skfractal._images.measuring import Measurement
from skfractal._images.runner import Found, Job, Runner, as_table
from skfractal._images.shapes import Foreground
from skfractal._parameters import check_choice, with_shared_doc
from skfractal.features._normalizer import ImageNormalizer, pixel_names
from skfractal.features._survey import Survey

OnError = Literal["raise", "nan"]

with_base_parameters = with_shared_doc(
    base_parameters=f"""\
preprocess : transformer or callable, default=None
    Applied to each image by itself before it is measured, such as :class:`ImageNormalizer`. It
    gets a copy, with any channels last.
on_error : {{"raise", "nan"}}, default="raise"
    Whether a bad image stops the call, or gets a row of NaN and is named in one warning.
{INPUT_PARAMETERS_DOC}"""
)


@dataclass(eq=False, repr=False, kw_only=True)
class FeatureExtractor(TransformerMixin, ImageEstimator):
    """Turn each image into a row of features.

    A subclass is a dataclass of its own parameters. It has ``_check_parameters``, ``_settle`` for
    its fitted attributes, ``_feature_names`` and ``_measurement``.
    """

    preprocess: Callable[[np.ndarray], ArrayLike] | TransformerMixin | None = None
    on_error: OnError = "raise"

    def _settle(self, survey: Survey) -> None:
        raise NotImplementedError

    def _feature_names(self) -> list[str]:
        raise NotImplementedError

    def _measurement(self) -> Measurement:
        raise NotImplementedError

    def _survey_measurement(self) -> Measurement | None:
        """Return what else ``fit`` must know of each image; ``survey.table`` gets the rows."""
        return None

    def _foreground(self) -> Foreground | None:
        """Return which value of a two-tone image is its shape, if that matters here."""
        return None

    def fit(self, X: Images, y: object = None) -> Self:
        """Check the parameters, and settle those that depend on the training images.

        Parameters
        ----------
        X : collection of images
            A stack, or a list or column of arrays, paths, encoded bytes or :class:`Picture`, of
            any shapes; or flattened rows with ``image_shape``. An array may be masked.
        y : ignored

        Returns
        -------
        self
        """
        runner = self._start(X, reset=True, skip_faults=self.on_error == "nan")
        self._fit_to(runner, runner.run(Job(True, self._survey_measurement())))
        warn_of_faults(runner.faults, runner.n_images)
        return self

    def transform(self, X: Images) -> np.ndarray:
        """Measure each image by itself.

        Parameters
        ----------
        X : collection of images
            In any form that :meth:`fit` takes.

        Returns
        -------
        ndarray of shape (n_images, n_features)
        """
        check_is_fitted(self)
        runner = self._start(X, reset=False, skip_faults=self.on_error == "nan")
        table = self._as_table(runner, runner.run(Job(measurement=self._measurement())).rows)
        warn_of_faults(runner.faults, runner.n_images)
        return table

    def fit_transform(self, X: Images, y: object = None) -> np.ndarray:
        """Fit to the images and measure them, reading each only once.

        Parameters
        ----------
        X : collection of images
            In any form that :meth:`fit` takes.
        y : ignored

        Returns
        -------
        ndarray of shape (n_images, n_features)
        """
        own = type(self)
        if own.fit is not FeatureExtractor.fit or own.transform is not FeatureExtractor.transform:
            return self.fit(X, y).transform(X)  # a single pass would skip the subclass's own
        runner = self._start(X, reset=True, again=True, skip_faults=self.on_error == "nan")
        job, first = Job(True, self._survey_measurement()), runner.hold_first_chunks()
        found = runner.run(job, first, keep=True)
        if len(found.layouts) + len(runner.faults) < runner.n_images:
            # The first images usually settle what all would, so all are measured as they are read.
            if found.layouts:
                with suppress(ValueError):  # the whole collection may yet settle
                    provisional = self._settled_by(_as_survey(found))._measurement()
                    job = job._replace(provisional=provisional)
            found = runner.run(job)
        self._fit_to(runner, found)
        measurement = self._measurement()
        was_right = job.provisional is not None and job.provisional.key() == measurement.key()
        rows = found.provisional_rows if was_right else {}
        if missing := sorted(found.layouts.keys() - rows.keys()):
            rows |= runner.run(Job(measurement=measurement), missing).rows
        warn_of_faults(runner.faults, runner.n_images)
        return self._as_table(runner, rows)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Return the name of each output column."""
        check_is_fitted(self)
        pixel_names(self, input_features)
        return np.array(self._feature_names(), dtype=object)

    def _fit_to(self, runner: Runner, found: Found) -> None:
        if not found.layouts:
            runner.faults[min(runner.faults)].raise_error()
        survey = _as_survey(found)
        thumbnails = survey.thumbnails()
        if thumbnails is not None:
            others = survey.only(~thumbnails)
            if not _have_equal_scales(self._settled_by(survey), self._settled_by(others)):
                for place in np.array(sorted(found.layouts))[thumbnails].tolist():
                    cause = _too_small(found.layouts[place].side, others.shortest_side)
                    runner.reject(Fault(place, runner.image(place), ValueError(cause)))
                survey = others
        self._settle(survey)
        self._learn_pixel_sizes(runner)
        self.image_side_: int | None = survey.usual_side()

    def _settled_by(self, survey: Survey) -> Self:
        """Return a copy with the fitted attributes that a survey would give it."""
        twin = changed_copy(self)
        twin._settle(survey)
        return twin

    def _as_table(self, runner: Runner, rows: dict[int, bytes]) -> np.ndarray:
        if runner.faults:
            blank = np.full(len(self._feature_names()), np.nan).tobytes()
            rows |= dict.fromkeys(runner.faults, blank)
        return as_table(map(rows.__getitem__, range(runner.n_images)))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice(self.on_error, "on_error", get_args(OnError))
        step = self.preprocess
        if isinstance(step, ImageNormalizer):
            step._check_as_preprocess()
        elif isinstance(step, type) or not (
            step is None or callable(step) or hasattr(step, "fit_transform")
        ):
            raise ValueError(
                "preprocess must be None, a transformer such as ImageNormalizer(), or a function "
                f"from an image to an image; got {step!r}"
            )

    def _own_reading(self) -> dict[str, object]:
        step = self.preprocess
        if type(step) is ImageNormalizer:  # a subclass may do anything
            return step._own_reading() | {"foreground": self._foreground()}
        function = partial(_transform_alone, step) if hasattr(step, "fit_transform") else step
        return {"function": function, "foreground": self._foreground()}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "pixel_size_range_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags


Extractor = TypeVar("Extractor", bound=FeatureExtractor)


def changed_copy(extractor: Extractor, **attributes: object) -> Extractor:
    """Return a shallow copy, fitted if the extractor is, with some attributes changed."""
    twin = object.__new__(type(extractor))  # copy and set_params take longer than a small image
    twin.__dict__ = {**vars(extractor), **attributes}
    return twin


def measure_leniently(extractor: FeatureExtractor, X: Images) -> tuple[np.ndarray, dict[int, str]]:
    """Return a fitted extractor's table, with NaN for bad images, and what is wrong with each."""
    runner = extractor._start(X, reset=False, skip_faults=True)
    table = extractor._as_table(runner, runner.run(Job(measurement=extractor._measurement())).rows)
    return table, {place: fault.cause for place, fault in runner.faults.items()}


def _as_survey(found: Found) -> Survey:
    places = sorted(found.layouts)
    table = as_table(found.rows[place] for place in places) if found.rows else None
    return Survey([found.layouts[place] for place in places], table)


def _have_equal_scales(one: FeatureExtractor, other: FeatureExtractor) -> bool:
    equal_sizes = np.array_equal(getattr(one, "r_", ()), getattr(other, "r_", ()))
    return equal_sizes and one._feature_names() == other._feature_names()


def _too_small(side: int, usual_side: int) -> str:
    return (
        f"it shows only {side} pixels a side, where the others show {usual_side} or more, and it "
        "would shrink the scales at which they are all measured; leave it out, or set the scales"
    )


def _transform_alone(transformer: TransformerMixin, image: np.ndarray) -> ArrayLike:
    with config_context(transform_output="default"):
        return clone(transformer, safe=False).fit_transform(image[np.newaxis])[0]
