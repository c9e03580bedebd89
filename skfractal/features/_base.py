"""The base of every extractor: the way from X to a table."""

from functools import partial
from typing import Any, ClassVar, Literal, Self, get_args

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skfractal._images.batch import Measurement, find_facts, find_rows
from skfractal._images.extraction import Extraction
from skfractal._images.faults import raise_fault, warn_of_faults
from skfractal._images.pixels import Facts
from skfractal._images.reading import LazyPicture, Reading
from skfractal._images.shapes import Foreground
from skfractal._images.transformer import INPUT_PARAMETERS_DOC, ImageTransformer
from skfractal._parameters import check_choice
from skfractal._public import with_shared_doc
from skfractal._runtime.cache import Measurements
from skfractal.features._normalizer import ImageNormalizer
from skfractal.features._survey import Survey
from skfractal.io._checks import Crop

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


class FeatureExtractor(ImageTransformer):
    """Turn each image into a row of features.

    A subclass has its parameters and ``_check_parameters``, ``_settle`` for its fitted attributes,
    ``_feature_names``, and ``_measurement``.
    """

    _takes_any_bands: ClassVar[bool] = False
    _strips_margins: ClassVar[bool] = False

    image_side_: int | None

    def __init__(
        self,
        preprocess: Any,
        on_error: OnError,
        pixel_size: float | None,
        channel_axis: int | None,
        image_shape: tuple[int, ...] | None,
        crop: Crop,
        page: int | None,
        n_jobs: int | None,
        verbose: int,
    ) -> None:
        self.preprocess = preprocess
        self.on_error = on_error
        self.pixel_size = pixel_size
        self.channel_axis = channel_axis
        self.image_shape = image_shape
        self.crop = crop
        self.page = page
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _settle(self, survey: Survey) -> None:
        raise NotImplementedError

    def _feature_names(self) -> list[str]:
        raise NotImplementedError

    def _measurement(self) -> Measurement:
        raise NotImplementedError

    def _survey_measurement(self) -> Measurement | None:
        """Return what else ``fit`` must know of each picture; ``survey.table`` gets the rows."""
        return None

    def _foreground(self) -> Foreground | None:
        """Return which value of a two-valued picture is its shape, if that matters here."""
        return None

    def fit(self, X: Any, y: Any = None) -> Self:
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
        extraction = self._start(X, reset=True, skip_faults=self.on_error == "nan")
        self._fit_to(extraction, extraction.run(_SurveyTask(self, measure=False)))
        if extraction.faults:
            warn_of_faults(extraction.faults, extraction.images)
        return self

    def transform(self, X: Any) -> np.ndarray:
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
        extraction = self._start(X, reset=False, skip_faults=self.on_error == "nan")
        rows = extraction.run(partial(_rows_task, self._measurement()))
        return self._as_table(extraction, rows)

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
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
        extraction = self._start(X, reset=True, skip_faults=self.on_error == "nan")
        surveyed = extraction.run(_SurveyTask(self, measure=True))
        self._fit_to(extraction, surveyed)
        measurement = self._measurement()
        key = measurement.key()
        rows = {i: row for i, (_, _, guess, row) in surveyed.items() if guess == key}
        if missing := sorted(extraction.pictures.keys() - rows.keys()):
            rows |= extraction.run(partial(_rows_task, measurement), missing)
        return self._as_table(extraction, rows)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the name of each output column."""
        check_is_fitted(self)
        self._pixel_names(input_features)
        return np.array(self._feature_names(), dtype=object)

    def _fit_to(self, extraction: Extraction, surveyed: dict[int, tuple[Any, ...]]) -> None:
        if not surveyed:
            first = min(extraction.faults)
            raise_fault(first, extraction.images[first], extraction.faults[first])
        indices = sorted(surveyed)
        survey = _as_survey([surveyed[index] for index in indices])
        thumbnails = survey.thumbnails()
        if thumbnails is not None:
            others = survey.only(~thumbnails)
            if self._sizes_would_shrink(survey, others):
                for place in np.flatnonzero(thumbnails):
                    cause = _too_small(survey.facts[place].side, others.shortest_side)
                    extraction.reject(indices[place], ValueError(cause))
                survey = others
        self._settle(survey)
        self._learn_pixel_sizes(extraction)
        self.image_side_ = survey.usual_side()

    def _shallow_copy(self) -> Self:
        twin = object.__new__(type(self))  # copy.copy goes the long way, through __getstate__
        twin.__dict__.update(vars(self))
        return twin

    def _sizes_would_shrink(self, survey: Survey, others: Survey) -> bool:
        with_them, without = self._shallow_copy(), self._shallow_copy()
        with_them._settle(survey)
        without._settle(others)
        return with_them._feature_names() != without._feature_names() or not np.array_equal(
            getattr(with_them, "r_", ()), getattr(without, "r_", ())
        )

    def _as_table(self, extraction: Extraction, rows: dict[int, bytes]) -> np.ndarray:
        n_images = len(extraction.images)
        if extraction.faults:
            warn_of_faults(extraction.faults, extraction.images)
            blank = np.full(len(self._feature_names()), np.nan).tobytes()
            rows |= dict.fromkeys(extraction.faults, blank)
        return _join([rows[index] for index in range(n_images)])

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

    def _reading(self) -> Reading:
        step, reading = self.preprocess, super()._reading()
        normalizes = type(step) is ImageNormalizer  # a subclass may do anything
        function = partial(_transform_alone, step) if hasattr(step, "fit_transform") else step
        return reading._replace(
            normalization=step._normalization() if normalizes else None,
            function=None if normalizes else function,
            any_bands=self._takes_any_bands and not (normalizes or reading.as_in_0_1),
            foreground=None if reading.as_in_0_1 else self._foreground(),
            strip_margins=self._strips_margins and not reading.as_in_0_1,
        )

    def _upgrade_from_0_1(self) -> None:
        super()._upgrade_from_0_1()
        if self._stored_by_0_1:
            self.image_side_ = None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "pixel_size_range_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags


class _SurveyTask:
    """Survey pictures and, while they are in memory, measure them as ``fit`` will probably decide.

    The guess is what the first chunk alone would settle. Rows that it got wrong are made again.
    """

    def __init__(self, extractor: FeatureExtractor, *, measure: bool) -> None:
        self._extractor = extractor if measure else None
        self._surveying = extractor._survey_measurement()
        self._guess: Measurement | None = None

    def __call__(self, pictures: list[LazyPicture], cache: Measurements) -> list[Any]:
        """Return for each picture its facts, its survey row, the guess's key and its row."""
        facts = find_facts(pictures, cache)
        extras: list[Any] = [None] * len(pictures)
        if self._surveying is not None:
            extras = find_rows(pictures, self._surveying, cache, facts)
            facts = [
                e if isinstance(e, Exception) else f for f, e in zip(facts, extras, strict=True)
            ]
        guess, key = self._guess or self._make_guess(facts, extras), None
        rows: list[Any] = [None] * len(pictures)
        if guess is not None:
            key, rows = guess.key(), find_rows(pictures, guess, cache, facts)
        # A row's fault is found again later, unless it was the guess that was wrong.
        return [
            (known, extra, key if type(row) is bytes else None, row)
            if type(known) is Facts
            else known
            for known, extra, row in zip(facts, extras, rows, strict=True)
        ]

    def _make_guess(self, facts: list[Any], extras: list[Any]) -> Measurement | None:
        surveyed = [pair for pair in zip(facts, extras, strict=True) if type(pair[0]) is Facts]
        if self._extractor is not None and surveyed:
            extractor = self._extractor._shallow_copy()
            try:
                extractor._settle(_as_survey(surveyed))
            except ValueError:  # the whole collection may yet settle
                return None
            self._guess = extractor._measurement()
        return self._guess


def _rows_task(measurement: Measurement, pictures: list[LazyPicture], cache: Measurements) -> Any:
    return find_rows(pictures, measurement, cache)


def _as_survey(surveyed: list[Any]) -> Survey:
    table = None if surveyed[0][1] is None else _join([found[1] for found in surveyed])
    return Survey([found[0] for found in surveyed], table)


def _join(rows: list[bytes]) -> np.ndarray:
    return np.frombuffer(bytearray().join(rows)).reshape(len(rows), -1)


def _too_small(side: int, usual_side: int) -> str:
    return (
        f"it shows only {side} pixels a side, where the others show {usual_side} or more, and it "
        "would shrink the scales at which they are all measured; leave it out, or set the scales"
    )


def _transform_alone(transformer: Any, image: np.ndarray) -> Any:
    with config_context(transform_output="default"):
        return clone(transformer, safe=False).fit_transform(image[np.newaxis])[0]
