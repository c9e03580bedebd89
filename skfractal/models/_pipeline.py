"""A pipeline that knows its training images, and ready-made ones from images to a prediction."""

from functools import cached_property, partial
from typing import Any, Literal, get_args

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skfractal._images.collection import Images
from skfractal._parameters import as_group_codes, check_choice
from skfractal.features._box_counting import BoxCountingFeatures
from skfractal.features._fractal import FractalFeatures
from skfractal.features._multifractal import GeneralizedDimensions, MultifractalFluctuations
from skfractal.features._normalizer import ImageNormalizer
from skfractal.linear._decomposition import PCTransform
from skfractal.linear._ridge import GroupRidgeCV
from skfractal.linear._selection import SequentialBackwardSelector
from skfractal.models._familiarity import Familiarity, fine_columns, fit_familiarity, sample_rows
from skfractal.models._held_out import HeldOutModel
from skfractal.models._rows import as_numeric_table, as_rows

Steps = list[tuple[str, BaseEstimator]]
Method = Literal["default", "multiparametric", "multifractal", "fluctuation", "combined"]

_selector = partial(SequentialBackwardSelector, target="numbers")  # for least squares


class FractalPipeline(Pipeline, HeldOutModel):
    """A scikit-learn pipeline that warns of images unlike its training images.

    :func:`make_fractal_pipeline` returns one. Images are judged by the features that reach the last
    step, and by the ``groups`` that it is given. If those features are no table of numbers,
    nothing is flagged. A slice is a plain ``Pipeline``.

    Parameters
    ----------
    steps, transform_input, memory, verbose
        As for :class:`sklearn.pipeline.Pipeline`.

    Attributes
    ----------
    feature_cloud_ : dict
        Where the training features lie, for :meth:`flag_unfamiliar`.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import make_fractal_pipeline
    >>> from skfractal.datasets import make_fatigue_specimens
    >>> data = make_fatigue_specimens(3, 8, shape=(64, 64), random_state=0)
    >>> model = make_fractal_pipeline()
    >>> model = model.fit(data.images, np.log(data.rate), model__groups=data.specimen)
    >>> model.flag_unfamiliar([data.images[0], np.zeros((64, 64), np.uint8)])
    array([False,  True])
    """

    def _fit(self, X: Images, y: Any = None, *args: object, **kwargs: Any) -> object:
        """Fit all steps but the last, for ``Pipeline``, and keep a sample of what they make."""
        features = super()._fit(X, y, *args, **kwargs)
        for stale in ("feature_cloud_", "_sample"):
            self.__dict__.pop(stale, None)
        if (table := as_numeric_table(features)) is not None:
            rows, params = sample_rows(len(table)), kwargs["raw_params"]
            groups = params.get(f"{self.steps[-1][0]}__groups", params.get("groups"))
            has_classes = is_classifier(self) and np.ndim(y) == 1
            self._sample = (
                table[rows],
                None if groups is None else as_group_codes(groups, len(table))[rows],
                np.unique(y, return_inverse=True)[1][rows] if has_classes else None,
                fine_columns(self[-2]) if len(self) > 1 else None,
            )
        return features

    @cached_property
    def feature_cloud_(self) -> Familiarity:  # type: ignore[override]
        # Made when first needed, since the fits of a search are only scored.
        return fit_familiarity(*self._sample)

    @available_if(lambda self: hasattr(self[-1], "predict"))
    def predict(self, X: Images, **params: object) -> np.ndarray:
        """Predict as ``Pipeline.predict`` does, and warn of unfamiliar images."""
        check_is_fitted(self)
        is_routed = get_config()["enable_metadata_routing"]
        routed = process_routing(self, "predict", **(params if is_routed else {}))
        features = X = as_rows(X, self[0])
        *first, (last_name, last) = self.steps
        for name, step in first:
            if step not in (None, "passthrough"):
                features = step.transform(features, **routed[name].transform)
        predicted = last.predict(features, **(routed[last_name].predict if is_routed else params))
        if hasattr(self, "feature_cloud_") and (table := as_numeric_table(features)) is not None:
            self._warn_of_unfamiliar(table, X, stacklevel=2)
        return predicted

    def _features(self, X: Images) -> tuple[np.ndarray, Images]:
        check_is_fitted(self)
        table = as_numeric_table(self[:-1].transform(X) if len(self) > 1 else X)
        if table is None or not hasattr(self, "feature_cloud_"):
            raise ValueError("No table of numbers reached the last step in fit, so none is judged")
        return table, X

    def __getstate__(self) -> dict:
        state = super().__getstate__()
        if state.pop("_sample", None):  # its summary is smaller, and fixes what is flagged
            state["feature_cloud_"] = self.feature_cloud_
        return state

    def __getitem__(self, index: int | str | slice) -> BaseEstimator:
        return Pipeline(self.steps, memory=self.memory, verbose=self.verbose)[index]


def make_fractal_pipeline(method: Method = "default", **input_parameters: Any) -> Pipeline:
    """Build a regression pipeline from images, the default one or one of the paper's.

    Parameters
    ----------
    method : {"default", "multiparametric", "multifractal", "fluctuation", "combined"}
        "default" is :class:`FractalFeatures` and :class:`GroupRidgeCV` in a
        :class:`FractalPipeline`, which warns of unfamiliar images. The others are the four models
        of Lauschmann et al. (2008), which normalise each image, end in least squares, and overfit.
    **input_parameters
        Parameters that all extractors share, such as ``pixel_size``, ``crop`` or ``n_jobs``.

    Returns
    -------
    Pipeline
        With these steps. It takes y as given, so pass the logarithm of a growth rate.

        ================= ==========================================================================
        default           ``features``, ``model``
        multiparametric   ``features`` (counts at pj = 2.5), ``select`` (by p-value), ``model``
        multifractal      ``features`` (D_q), ``pct``, ``select`` (at most 25), ``model``
        fluctuation       ``features`` (f at q = 15/14), ``pct``, ``select`` (by sigma), ``model``
        combined          ``features``, ``pct``, ``select`` (at most 25), ``model``
        ================= ==========================================================================

        In "combined", ``features`` is a union of ``fluctuation`` and ``multifractal``, each with
        its own ``features``, ``pct`` and ``select`` by sigma.

    Examples
    --------
    >>> from skfractal import make_fractal_pipeline
    >>> from skfractal.datasets import make_fbm_surface
    >>> hurst = [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]
    >>> surfaces = [make_fbm_surface((64, 64), h, random_state=i) for i, h in enumerate(hurst)]
    >>> make_fractal_pipeline().fit(surfaces, hurst).predict(surfaces).shape
    (7,)
    >>> make_fractal_pipeline("multiparametric").get_params()["features__pj"]
    2.5
    """
    check_choice(method, "method", get_args(Method))
    if method == "default":
        features = FractalFeatures(**input_parameters)
        return FractalPipeline([("features", features), ("model", GroupRidgeCV())])
    model = LinearRegression()
    if "tol" in model.get_params():  # whose default would discard components that selection kept
        model.set_params(tol=1e-12)
    return Pipeline([*_steps_of_the_paper(method, input_parameters), ("model", model)])


def _steps_of_the_paper(method: Method, inputs: dict) -> Steps:
    def extractor(cls: type, **parameters: object) -> BaseEstimator:
        return cls(preprocess=ImageNormalizer(), **parameters, **inputs)

    if method == "multiparametric":
        counts = extractor(BoxCountingFeatures, pj=2.5, output="counts")
        selector = _selector(criterion="pvalue", max_start="all")
        return [("features", counts), ("select", selector)]
    fluctuation = _by_sigma(extractor(MultifractalFluctuations, q=15 / 14))
    features = extractor(GeneralizedDimensions)
    if method == "combined":
        both = {"fluctuation": fluctuation, "multifractal": _by_sigma(features)}
        features = FeatureUnion([(name, Pipeline(steps)) for name, steps in both.items()])
    selector = _selector(25, criterion="sigma", allow_fewer=True)
    down_to_25 = [("features", features), ("pct", PCTransform()), ("select", selector)]
    return fluctuation if method == "fluctuation" else down_to_25


def _by_sigma(features: BaseEstimator) -> Steps:
    selector = _selector(criterion="sigma", max_start="all")
    return [("features", features), ("pct", PCTransform()), ("select", selector)]
