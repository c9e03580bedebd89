"""Ready-made pipelines from images to a prediction."""

from collections.abc import Callable
from typing import Any, Literal

from sklearn.linear_model import LinearRegression
from sklearn.pipeline import FeatureUnion, Pipeline

from skfractal._parameters import check_choice
from skfractal.features._box_counting import BoxCountingFeatures
from skfractal.features._dimensions import GeneralizedDimensions
from skfractal.features._fluctuations import MultifractalFluctuations
from skfractal.features._fractal import FractalFeatures
from skfractal.features._normalizer import ImageNormalizer
from skfractal.linear._decomposition import PCTransform
from skfractal.linear._ridge import GroupRidgeCV
from skfractal.linear._selection import SequentialBackwardSelector
from skfractal.models._fractal_pipeline import FractalPipeline

Steps = list[tuple[str, Any]]
Method = Literal["default", "multiparametric", "multifractal", "fluctuation", "combined"]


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
    check_choice(method, "method", ("default", *_PAPER_MODELS))
    if method == "default":
        features = FractalFeatures(**input_parameters)
        return FractalPipeline([("features", features), ("model", GroupRidgeCV())])
    return Pipeline([*_PAPER_MODELS[method](input_parameters), ("model", _least_squares())])


def _multiparametric(inputs: dict[str, Any]) -> Steps:
    counts = BoxCountingFeatures(pj=2.5, output="counts", preprocess=ImageNormalizer(), **inputs)
    selector = SequentialBackwardSelector(criterion="pvalue", max_start="all")
    return [("features", counts), ("select", selector)]


def _multifractal(inputs: dict[str, Any]) -> Steps:
    return _down_to_25(GeneralizedDimensions(preprocess=ImageNormalizer(), **inputs))


def _fluctuation(inputs: dict[str, Any]) -> Steps:
    return _by_sigma(MultifractalFluctuations(q=15 / 14, preprocess=ImageNormalizer(), **inputs))


def _combined(inputs: dict[str, Any]) -> Steps:
    dimensions = _by_sigma(GeneralizedDimensions(preprocess=ImageNormalizer(), **inputs))
    parts = [
        ("fluctuation", Pipeline(_fluctuation(inputs))),
        ("multifractal", Pipeline(dimensions)),
    ]
    return _down_to_25(FeatureUnion(parts))


def _by_sigma(features: Any) -> Steps:
    selector = SequentialBackwardSelector(criterion="sigma", max_start="all")
    return [("features", features), ("pct", PCTransform()), ("select", selector)]


def _down_to_25(features: Any) -> Steps:
    selector = SequentialBackwardSelector(25, criterion="sigma", allow_fewer=True)
    return [("features", features), ("pct", PCTransform()), ("select", selector)]


def _least_squares() -> LinearRegression:
    model = LinearRegression()
    # Since scikit-learn 1.9, the default tol would discard components that selection has kept.
    return model.set_params(tol=1e-12) if "tol" in model.get_params() else model


_PAPER_MODELS: dict[str, Callable[[dict[str, Any]], Steps]] = {
    "multiparametric": _multiparametric,
    "multifractal": _multifractal,
    "fluctuation": _fluctuation,
    "combined": _combined,
}
