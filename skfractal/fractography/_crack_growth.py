"""The calibration from images to growth rates."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch, Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object
from sklearn.utils.validation import check_is_fitted, column_or_1d, has_fit_parameter

from skfractal._images.collection import Images
from skfractal._parameters import as_group_codes, check_number
from skfractal.features._base import FeatureExtractor
from skfractal.fractography._band import HeldOutRates, beyond_calibration, cycles_margin
from skfractal.fractography._rates import cycles_to_grow
from skfractal.fractography._records import as_columns, check_rates
from skfractal.fractography._screening import check_errors, one_pixel_size, refuse_blank_images
from skfractal.models._familiarity import fine_columns, fit_familiarity, is_unfamiliar
from skfractal.models._held_out import HeldOutModel, fit_spread, interval_around
from skfractal.models._parts import Step, image_readers, pass_on_settings, steps_of, take_apart
from skfractal.models._pipeline import FractalPipeline, make_fractal_pipeline
from skfractal.models._rows import as_numeric_table, as_rows, check_one_each, take_rows

MAX_FOLDS = 20
BLANK = 4  # times the limit of what is familiar; black frames lie at 8 or more

_ONE_SPECIMEN = (
    "The error on another specimen cannot be known from one: all its images share an error that no "
    "split of them reveals. Pass groups= to fit, with at least 2 specimens and preferably 3 or more"
)


@dataclass(eq=False, repr=False)
class CrackGrowthRegressor(MetaEstimatorMixin, RegressorMixin, HeldOutModel):
    """Read fatigue crack growth rates from fractographs, with errors found on held-out specimens.

    The estimator is fitted to ln(rate), once on all the images and once without each specimen.
    More than 20 specimens are held out in 20 groups. Intervals hold for a specimen that is made,
    loaded and imaged as the training specimens were.

    Parameters
    ----------
    estimator : regressor, default=None
        Any regressor or pipeline. None is :func:`skfractal.make_fractal_pipeline`.
    n_jobs : int, default=None
        Threads for measuring images; -1 is every core. None leaves that to the extractor.
    verbose : int, default=0
        Show progress bars if not 0.

    Attributes
    ----------
    estimator_ : regressor
        Fitted to ln(rate) on all the images.
    error_factor_ : float
        exp of the root mean square held-out error of ln(rate). At 1.4, about two in three rates
        of a new specimen are within ×1.4 of the truth. NaN with one specimen.
    rate_, held_out_rate_ : ndarray of shape (n_images,)
        Each training image's measured rate, and the rate predicted without its specimen. The
        latter is NaN with one specimen.
    groups_ : ndarray of shape (n_images,)
        Each training image's specimen.
    n_specimens_ : int
    pixel_size_ : ndarray
        The pixel size in metres at which images are measured. It is empty if none states any,
        and has several entries if extractors read different columns of X.
    spread_ : dict or None
        The distribution of errors, for :meth:`predict_interval`. None with one specimen.
    feature_cloud_ : dict
        Where the training features lie, for :meth:`flag_unfamiliar`.

    Examples
    --------
    >>> from skfractal.datasets import make_fatigue_specimens
    >>> from skfractal.fractography import CrackGrowthRegressor
    >>> data = make_fatigue_specimens(4, 12, shape=(96, 96), random_state=0)
    >>> lab, part = data.specimen < 3, data.specimen == 3
    >>> model = CrackGrowthRegressor().fit(data.images[lab], data.rate[lab], data.specimen[lab])
    >>> model.predict_interval(data.images[part]).shape
    (12, 2)
    >>> history = model.history(data.images[part], data.length[part])
    >>> bool(history.lower[-1] < history.cycles[-1] < history.upper[-1])
    True
    """

    estimator: BaseEstimator | None = None
    _: KW_ONLY
    n_jobs: int | None = None
    verbose: int = 0

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def set_params(self, **params: object) -> Self:
        """Set parameters, also those of the default estimator.

        Those that begin ``extractor__`` go to the estimator's extractor, whatever its name is.
        """
        estimator = params.get("estimator", self.estimator)
        if estimator is None and any("__" in name for name in params):
            estimator = params["estimator"] = make_fractal_pipeline()
        for name in [name for name in params if name.startswith("extractor__")]:
            for path in _extractor_paths(estimator):
                params[f"estimator__{name.replace('extractor', path, 1)}"] = params[name]
            del params[name]
        super().set_params(**params)
        pass_on_settings(self, getattr(self, "estimator_", None), params)
        return self

    def fit(self, X: Images, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Calibrate on images whose growth rates are known.

        Parameters
        ----------
        X : collection of images
            Or whatever else the estimator takes. Images that state a pixel size must agree in it,
            unless the extractor's ``pixel_size`` resamples them. A blank frame is an error.
        y : array-like of shape (n_images,)
            The growth rates themselves, not their logarithms.
        groups : array-like of shape (n_images,), default=None
            Each image's specimen; None means that there is one. It goes on to every step and
            splitter of the estimator that takes it. Metadata routing sends it here unasked.

        Returns
        -------
        self
        """
        estimator = make_fractal_pipeline() if self.estimator is None else self.estimator
        if isinstance(estimator, type) or not hasattr(estimator, "fit"):
            raise ValueError(f"estimator must be None or a regressor; got {estimator!r}")
        X, rate = as_rows(X), _as_rates(y)
        check_one_each(X, rate, "rates")
        labels = np.zeros(len(rate), dtype=int) if groups is None else np.array(groups)
        specimen = as_group_codes(labels, len(rate))
        labels, n_specimens = labels.ravel(), int(specimen.max()) + 1
        log_rate = np.log(rate)

        # The regressor flags images itself, so no fold need pay for a FractalPipeline's flags.
        estimator = clone(estimator[:] if isinstance(estimator, FractalPipeline) else estimator)
        pass_on_settings(self, estimator)

        def fit_on(images: Images, rows: np.ndarray | slice) -> BaseEstimator:
            several = np.ptp(specimen[rows]) > 0
            return _fit_copy(estimator, images, log_rate[rows], labels[rows] if several else None)

        fitted = fit_on(X, slice(None))
        pixel_size = one_pixel_size(fitted, X)
        _, features, _ = _predict_with_features(fitted, X)
        if any(image_readers(fitted)):  # a table of the user's may well have long tails
            refuse_blank_images(X, features)
        held_out, spread = np.full(len(rate), np.nan), None
        for reader in image_readers(estimator):
            reader.verbose = 0  # the folds find their features in the cache
        if n_specimens > 1:
            for train, test in GroupKFold(min(n_specimens, MAX_FOLDS)).split(rate, groups=specimen):
                try:
                    fold = fit_on(take_rows(X, train), train)
                except ValueError as error:
                    raise ValueError(
                        "Each specimen is held out in turn to find the error, but without specimen "
                        f"{', '.join(map(str, dict.fromkeys(labels[test])))} the estimator cannot "
                        f"be fitted to the {len(train)} image(s) that remain: {error}"
                    ) from error
                held_out[test], *_ = _predict_with_features(fold, take_rows(X, test))
            check_errors(X, log_rate - held_out)
            spread = fit_spread(log_rate - held_out, specimen, by_specimen=True)

        self.estimator_, self.pixel_size_, self.spread_ = fitted, pixel_size, spread
        self.rate_, self.held_out_rate_ = rate, np.exp(held_out)
        self.groups_, self.n_specimens_ = labels, n_specimens
        self.error_factor_ = float(np.exp(np.sqrt(np.mean((log_rate - held_out) ** 2))))
        parts = take_apart(fitted, "predict")
        fine = fine_columns(parts.extractor) if parts and parts.head[0].takes_features else None
        self.feature_cloud_ = fit_familiarity(features, specimen, fine=fine)
        return self

    def predict(self, X: Images) -> np.ndarray:
        """Estimate each image's growth rate, and warn of images unlike the training images.

        Parameters
        ----------
        X : collection of images

        Returns
        -------
        ndarray of shape (n_images,)
            Rates, in the unit of the training rates.
        """
        return self._read(X)[0].rate

    def predict_interval(self, X: Images, coverage: float = 0.9) -> np.ndarray:
        """Bound each image's growth rate. This needs at least two training specimens.

        Parameters
        ----------
        X : collection of images
        coverage : float, default=0.9
            The share of true rates that the intervals should hold.

        Returns
        -------
        ndarray of shape (n_images, 2)
            The lower and the upper rate.
        """
        check_is_fitted(self)
        if self.spread_ is None:
            raise ValueError(_ONE_SPECIMEN)
        return self._read(X, coverage)[0].interval

    def read_rates(self, X: Images, coverage: float = 0.9) -> Bunch:
        """Estimate, bound and flag each image's growth rate, in one pass over the images.

        Parameters
        ----------
        X : collection of images
        coverage : float, default=0.9
            The share of true rates that the intervals should hold.

        Returns
        -------
        Bunch
            rate, interval, unfamiliar
                As from :meth:`predict`, :meth:`predict_interval` and :meth:`flag_unfamiliar`.
                After training on one specimen, ``interval`` is None.
        """
        return self._read(X, coverage)[0]

    def history(self, X: Images, length: ArrayLike, coverage: float = 0.9) -> Bunch:
        """Reconstruct one crack's growth from images along it.

        Parameters
        ----------
        X : collection of images
            Of one crack, in any order.
        length : array-like of shape (n_images,)
            The crack length at each image, in the unit of length of the rates.
        coverage : float, default=0.9
            How often the band should hold the true cycles, at each length by itself.

        Returns
        -------
        Bunch
            Arrays in order of length, which ``pandas.DataFrame`` takes as they are.

            length, rate
                Each image's position and estimated growth rate.
            cycles
                Cycles since the shortest length; the last is the life over the imaged stretch.
            lower, upper
                The band on ``cycles``. It is NaN, with a warning, after training on one specimen,
                past a blank frame, and where the crack has plainly left the calibrated rates.
            unfamiliar
                As from :meth:`flag_unfamiliar`.
        """
        X, (length,) = as_rows(X), as_columns(length=length)
        check_one_each(X, length, "lengths")
        read, features = self._read(X, coverage)
        predicted = np.log(read.rate)
        blank = length[is_unfamiliar(self.feature_cloud_, features, times=BLANK)]
        order = np.lexsort([predicted, length])
        length, predicted = length[order], predicted[order]
        cycles = cycles_to_grow(length, np.exp(predicted))
        band = cycles * np.exp(self._log_band(length, predicted, blank, coverage))
        # The margin narrows along the crack, but a count of cycles never falls.
        rising = np.fmin.accumulate(band[:, ::-1], axis=1)[:, ::-1]
        lower, upper = np.where(np.isnan(band), np.nan, rising)
        columns = {"length": length, "rate": read.rate[order], "cycles": cycles}
        return Bunch(**columns, lower=lower, upper=upper, unfamiliar=read.unfamiliar[order])

    def score(self, X: Images, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R² of ln(rate). That of the rate itself would heed only the fastest images."""
        check_is_fitted(self)
        predicted, *_ = _predict_with_features(self.estimator_, X)
        return float(r2_score(np.log(_as_rates(y)), predicted, sample_weight=sample_weight))

    def _features(self, X: Images) -> tuple[np.ndarray, Images]:
        check_is_fitted(self)
        return _predict_with_features(self.estimator_, X)[1:]

    def _read(self, X: Images, coverage: float = 0.9) -> tuple[Bunch, np.ndarray]:
        """Return the result of ``read_rates`` and the features, and warn the caller's caller."""
        check_is_fitted(self)
        check_number(coverage, "coverage", 0, 1, exclusive=True)
        predicted, features, X = _predict_with_features(self.estimator_, X)
        unfamiliar = self._warn_of_unfamiliar(features, X, stacklevel=3)
        interval = self.spread_ and np.exp(interval_around(predicted, self.spread_, coverage))
        return Bunch(rate=np.exp(predicted), interval=interval, unfamiliar=unfamiliar), features

    def _log_band(
        self, length: np.ndarray, predicted: np.ndarray, blank: np.ndarray, coverage: float
    ) -> np.ndarray:
        """Return ln(lower / cycles) and ln(upper / cycles), and warn where they are not known."""
        if self.n_specimens_ < 2:
            warnings.warn(f"This history has no band. {_ONE_SPECIMEN}", stacklevel=3)
            return np.full((2, len(length)), np.nan)
        specimen = as_group_codes(self.groups_, len(self.groups_))
        held_out = HeldOutRates(np.log(self.rate_), np.log(self.held_out_rate_), specimen)
        margin = cycles_margin(held_out, length, predicted, coverage)
        widening, stretches = beyond_calibration(held_out, length, predicted)
        band = np.array([-margin, margin]) + widening
        if blank.size:
            start = length[length < blank.min()].max(initial=length[0])
            cause = f"The image at {blank.min():g} is nothing like the training images; omit it."
        elif stretches:
            start = stretches[0][0]
            cause = (
                f"The rates {' and '.join(f'from {a:g} to {b:g}' for a, b in stretches)} appear to "
                f"lie outside the calibration, which is for {self.rate_.min():.3g} to "
                f"{self.rate_.max():.3g}. Calibrate on such rates, or leave those images out."
            )
        else:
            return band
        band[:, length > start] = np.nan
        message = f"This history has no band past length {start:g}, and its cycles may be far off."
        warnings.warn(f"{message} {cause}", stacklevel=3)
        return band

    def __skfractal_steps__(self, method: str) -> list[Step]:
        steps = steps_of(self.estimator_, method)
        return steps if method == "response" else [*steps, Step(np.ravel), Step(np.exp)]

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in ``fit``, if X was a table."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns seen in ``fit``, if X was a table that has them."""
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        if self.estimator is None:
            tags.input_tags.three_d_array = True
        elif isinstance(self.estimator, BaseEstimator):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def _fit_copy(model: BaseEstimator, X: Images, y: np.ndarray, groups: object) -> BaseEstimator:
    """Fit a clone, and get ``groups`` to every step and splitter in it that takes them."""
    estimator = clone(model)
    if groups is None:
        return estimator.fit(X, y)
    # Only routing reaches into unions and searches, so it is used whatever the caller has set.
    with config_context(enable_metadata_routing=True):
        try:
            names, routed = _request_groups(estimator), True
        except NotImplementedError:  # a part that has no routing, such as AdaBoost
            names, routed = _group_arguments(estimator), False
    with config_context(enable_metadata_routing=routed):
        return estimator.fit(X, y, **dict.fromkeys(names, groups))


def _request_groups(estimator: BaseEstimator) -> list[str]:
    """Have parts that take groups ask for them, unless told not to; return what is asked for."""
    for part in [estimator, *estimator.get_params().values()]:
        request = get_routing_for_object(part) if isinstance(part, BaseEstimator) else None
        if isinstance(request, MetadataRequest) and request.fit.requests.get("groups", 0) is None:
            part.set_fit_request(groups=True)
    return list(get_routing_for_object(estimator).consumes("fit", ["groups"]))


def _group_arguments(estimator: BaseEstimator) -> list[str]:
    """Return the names by which ``fit`` takes groups without routing."""
    if isinstance(estimator, Pipeline):
        return [f"{name}__{to}" for name, step in estimator.steps for to in _group_arguments(step)]
    return ["groups"] if has_fit_parameter(estimator, "groups") else []


def _extractor_paths(estimator: BaseEstimator) -> list[str]:
    """Return the names under which an estimator's ``set_params`` reaches its extractors."""
    paths = [
        name
        for name, part in estimator.get_params().items()
        if isinstance(part, FeatureExtractor) or (name.endswith("extractor") and part is None)
    ]
    if not paths:
        raise ValueError(f"{estimator!r} has none of skfractal's extractors to set parameters of")
    return paths


def _predict_with_features(estimator: BaseEstimator, X: Images) -> tuple:
    """Return the predictions, the features that passed on the way, and X for naming its rows.

    The features are the output of a step named "features", or else what the last step is given.
    Where neither is a table of numbers, the prediction stands in for them.
    """
    steps, features = steps_of(estimator, "predict"), None
    values = X = as_rows(X, steps[0].estimator)
    for step in steps:
        if step.takes_features and features is None:
            features = as_numeric_table(values)
        values = step.apply(values)
    predicted = np.ravel(values).astype(np.float64)
    return predicted, predicted[:, np.newaxis] if features is None else features, X


def _as_rates(y: ArrayLike) -> np.ndarray:
    (rate,) = as_columns(y=column_or_1d(y, warn=True))
    check_rates(rate)
    return rate.copy()
