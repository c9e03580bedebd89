"""Take a fitted model apart, into its extractor and what it does with the extractor's table."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from skfractal.features._base import FeatureExtractor
from skfractal.features._normalizer import ImageNormalizer
from skfractal.fractography import CrackGrowthRegressor

_READING = ("pixel_size", "channel_axis", "image_shape", "crop", "page")
_TAKES_IMAGES = Pipeline | FeatureExtractor

Step = Callable[[Any], Any]


class Parts(NamedTuple):
    """A model as three stages: images to images, images to a table, and the table to a result."""

    before: tuple[Step, ...]
    extractor: FeatureExtractor
    after: tuple[Step, ...] = ()
    flag_unfamiliar: Step | None = None

    def measure(self, images: Any) -> np.ndarray:
        """Return the extractor's table."""
        for step in self.before:
            images = step(images)
        return np.asarray(self.extractor.transform(images))

    def finish(self, table: Any) -> np.ndarray:
        """Return what the model makes of the extractor's rows."""
        for step in self.after:
            table = step(table)
        return np.asarray(table)

    def then(self, step: Step) -> "Parts":
        return self._replace(after=(*self.after, step))

    def with_settings(self, **settings: Any) -> "Parts":
        """Change parameters of a copy of the extractor, which stays fitted."""
        # This runs for every batch, and set_params takes longer than a small one.
        extractor: Any = object.__new__(type(self.extractor))
        vars(extractor).update(vars(self.extractor), **settings)
        return self._replace(extractor=extractor)


def take_apart(model: Any, method: str) -> Parts | None:
    """Return the parts that give ``model.method``, or None if it does not have one extractor."""
    if isinstance(model, FeatureExtractor):
        return Parts((), model)
    if not type(model).__module__.startswith(("sklearn.", "skfractal")):
        return None  # a subclass may do anything
    if isinstance(model, Pipeline):
        parts = _parts_of_pipeline(model, method)
    elif hasattr(model, "_from_table"):
        parts = take_apart(model.extractor_, "transform")
        parts = parts and parts.then(partial(model._from_table, method=method))
    elif isinstance(model, CrackGrowthRegressor):
        parts = take_apart(model.estimator_, method)
        parts = parts and parts.then(np.ravel).then(np.exp)
    elif isinstance(model, TransformedTargetRegressor):
        parts = take_apart(model.regressor_, method)
        parts = parts and parts.then(partial(_untransformed, model.transformer_))
    elif isinstance(model, FrozenEstimator):
        parts = take_apart(model.estimator, method)
    elif hasattr(model, "best_estimator_"):
        parts = take_apart(model.best_estimator_, method)
    else:
        return None
    if parts is not None and hasattr(model, "flag_unfamiliar"):
        return parts._replace(flag_unfamiliar=model.flag_unfamiliar)
    return parts


def inner_parts(model: Any) -> Iterator[Parts]:
    """Yield the first two stages of every fitted extractor in a union, an ensemble or the like."""
    if isinstance(model, list | tuple):
        for member in model:
            yield from inner_parts(member)
    elif isinstance(model, BaseEstimator) or hasattr(model, "predict_proba"):
        parts = take_apart(model, "transform") if isinstance(model, _TAKES_IMAGES) else None
        if parts is None:
            yield from inner_parts(list(getattr(model, "__dict__", {}).values()))
        elif parts.extractor.__sklearn_is_fitted__():
            yield Parts(parts.before, parts.extractor)


def first_extractor(estimator: Any) -> FeatureExtractor | None:
    """Return the extractor, fitted or not, whose settings say how an estimator reads images."""
    parts = take_apart(estimator, "transform") or next(inner_parts(estimator), None)
    if parts is not None:
        return parts.extractor
    unfitted = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
    return next((value for value in unfitted if isinstance(value, FeatureExtractor)), None)


def _parts_of_pipeline(pipeline: Pipeline, method: str) -> Parts | None:
    steps = [pair for pair in pipeline.steps if pair[1] not in (None, "passthrough")]
    for index, (_, step) in enumerate(steps):
        rest = steps[index + 1 :]
        is_fitted_model = any(name.endswith("_") for name in getattr(step, "__dict__", ()))
        if not (is_fitted_model or isinstance(step, _TAKES_IMAGES | FrozenEstimator)):
            continue
        parts = take_apart(step, "transform" if rest else method)
        if parts is None:
            continue
        for _, earlier in reversed(steps[:index]):
            parts = _preceded_by(earlier, parts)
        if rest and not parts.after and hasattr(rest[0][1], "feature_names_in_"):
            parts = parts.then(partial(_as_frame, rest[0][1].feature_names_in_))
        return parts.then(partial(_through_steps, rest, method)) if rest else parts
    return None


def _through_steps(steps: list[tuple[str, Any]], method: str, table: Any) -> Any:
    return getattr(Pipeline(steps), method)(table)


def _preceded_by(step: Any, parts: Parts) -> Parts:
    """Put a step in front. A normalizer becomes the extractor's own preprocessing, if it can."""
    extractor = parts.extractor
    if type(step) is not ImageNormalizer or parts.before or extractor.preprocess is not None:
        return parts._replace(before=(step.transform, *parts.before))
    parts = parts.with_settings(
        preprocess=ImageNormalizer(step.window, step.mean, step.std),
        **{name: getattr(step, name) for name in _READING},
    )
    if extractor.__sklearn_is_fitted__():
        parts.extractor.pixel_size_range_ = getattr(step, "pixel_size_range_", None)
    return parts


def _as_frame(names: np.ndarray, table: np.ndarray) -> Any:
    """Give the columns their names, for steps that were fitted under ``set_output``."""
    library = import_module("pandas" if find_spec("pandas") else "polars")
    return library.DataFrame(dict(zip(names, table.T, strict=True)))


def _untransformed(transformer: Any, predicted: np.ndarray) -> np.ndarray:
    targets = np.asarray(transformer.inverse_transform(predicted.reshape(len(predicted), -1)))
    return targets[:, 0] if targets.shape[1] == 1 else targets
