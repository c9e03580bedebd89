"""Part a fitted model into its extractor and its head, which is all that follows the extractor.

:func:`steps_of` opens pipelines, searches and the like, and any fitted model that declares its
steps in a method ``__skfractal_steps__(method)``. The method "response" stands for the output that
is nearest to a sum over the features: a class's score, or the logarithm of a growth rate.
"""

from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from skfractal.features._base import FeatureExtractor, changed_copy
from skfractal.features._normalizer import ImageNormalizer

_READING = ("pixel_size", "channel_axis", "image_shape", "crop", "page")
_RESPONSES = ("decision_function", "predict_proba", "predict")


class Step(NamedTuple):
    """One call on the way from X to a model's output."""

    apply: Callable[[Any], Any]
    estimator: BaseEstimator | None = None
    takes_features: bool = False
    """Whether its input is what tells an unfamiliar image."""


class Parts(NamedTuple):
    """A model as three stages: images to images, images to a table, and the table to a result."""

    before: tuple[Step, ...]
    extractor: FeatureExtractor
    head: tuple[Step, ...] = ()
    flag_unfamiliar: Callable[[Any], np.ndarray] | None = None

    def measure(self, images: object) -> np.ndarray:
        """Return the extractor's table."""
        return np.asarray(self.extractor.transform(run(self.before, images)))

    def finish(self, table: np.ndarray) -> np.ndarray:
        """Return what the model makes of the extractor's rows."""
        names = getattr(self.head[0].estimator, "feature_names_in_", None) if self.head else None
        return np.asarray(run(self.head, table if names is None else _as_frame(names, table)))

    def with_settings(self, **settings: object) -> "Parts":
        """Change attributes of a copy of the extractor, which stays fitted."""
        return self._replace(extractor=changed_copy(self.extractor, **settings))


def steps_of(model: BaseEstimator, method: str) -> list[Step]:
    """Return the calls that give ``model.method(X)``, without warnings of unfamiliar images."""
    model = _unwrapped(model)
    names = _RESPONSES if method == "response" else [method]
    method_name = next((name for name in names if hasattr(model, name)), method)
    # A subclass that has overridden the method may do anything in it.
    if getattr(model, method_name, model).__module__.startswith(("sklearn.", "skfractal")):
        if isinstance(model, Pipeline):
            return _steps_of_pipeline(model, method)
        if hasattr(model, "__skfractal_steps__") and any(key[-1] == "_" for key in vars(model)):
            return model.__skfractal_steps__(method)
        if isinstance(model, TransformedTargetRegressor) and hasattr(model, "regressor_"):
            inner = enumerate(steps_of(model.regressor_, method))
            steps = [step._replace(takes_features=index == 0) for index, step in inner]
            return [*steps, Step(partial(_untransformed, model.transformer_))]
    return [Step(lambda X: getattr(model, method_name)(X), model, method != "transform")]


def run(steps: Iterable[Step], X: Any) -> Any:
    """Apply the steps in turn."""
    for step in steps:
        X = step.apply(X)
    return X


def take_apart(model: BaseEstimator, method: str) -> Parts | None:
    """Cut a model's steps at its extractor. Return None if no step is one of our extractors."""
    steps = steps_of(model, method)
    owners = [_unwrapped(model), *(step.estimator for step in steps)]
    flag = next(filter(None, (getattr(owner, "flag_unfamiliar", None) for owner in owners)), None)
    for index, (_, extractor, _) in enumerate(steps):
        if isinstance(extractor, FeatureExtractor):
            parts = Parts(tuple(steps[:index]), extractor, tuple(steps[index + 1 :]), flag)
            return _with_normalizer_inside(parts)
    return None


def inner_parts(model: object) -> Iterator[Parts]:
    """Yield the first two stages of every fitted extractor in a union, an ensemble or the like."""
    takes_images = isinstance(model, Pipeline | FeatureExtractor)
    if (parts := take_apart(model, "transform") if takes_images else None) is None:
        for member in _members(model):
            yield from inner_parts(member)
    elif parts.extractor.__sklearn_is_fitted__():
        yield Parts(parts.before, parts.extractor)


def image_readers(model: object) -> Iterator[FeatureExtractor | ImageNormalizer]:
    """Yield every extractor and normalizer in a model, fitted or not, however deep it lies."""
    if isinstance(model, FeatureExtractor | ImageNormalizer):
        yield model
    else:
        for member in _members(model):
            yield from image_readers(member)


def pass_on_settings(owner: BaseEstimator, part: object, changed: Container[str] = ()) -> None:
    """Give all that reads images in a part its owner's ``n_jobs`` and ``verbose``, if set."""
    for name, default in ("n_jobs", None), ("verbose", 0):
        if name in changed or getattr(owner, name) != default:
            for reader in image_readers(part):
                setattr(reader, name, getattr(owner, name))


def first_extractor(estimator: BaseEstimator) -> FeatureExtractor | None:
    """Return the extractor, fitted or not, whose settings say how an estimator reads images."""
    if parts := take_apart(estimator, "transform") or next(inner_parts(estimator), None):
        return parts.extractor
    return next((e for e in image_readers(estimator) if isinstance(e, FeatureExtractor)), None)


def _unwrapped(model: BaseEstimator) -> BaseEstimator:
    if isinstance(model, FrozenEstimator):
        return _unwrapped(model.estimator)
    return _unwrapped(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def _members(model: object) -> Iterable[object]:
    if isinstance(model, BaseEstimator) or callable(getattr(model, "predict_proba", None)):
        return getattr(model, "__dict__", {}).values()
    return model if isinstance(model, list | tuple) else ()


def _steps_of_pipeline(pipeline: Pipeline, method: str) -> list[Step]:
    used = [(name, step) for name, step in pipeline.steps if step not in (None, "passthrough")]
    steps, previous = [], None
    for name, step in used:
        first, *rest = steps_of(step, method if name == used[-1][0] else "transform")
        follows_features = previous == "features" and method != "transform"
        steps += [first._replace(takes_features=True) if follows_features else first, *rest]
        previous = name
    return steps or [Step(np.asarray)]


def _with_normalizer_inside(parts: Parts) -> Parts:
    """Make a normalizer just before the extractor its own preprocessing, which maps can pool."""
    step = parts.before[-1].estimator if parts.before else None
    if type(step) is not ImageNormalizer or parts.extractor.preprocess is not None:
        return parts
    names = _READING + ("pixel_size_range_",) * parts.extractor.__sklearn_is_fitted__()
    return parts._replace(before=parts.before[:-1]).with_settings(
        preprocess=ImageNormalizer(step.window, step.mean, step.std),
        **{name: getattr(step, name, None) for name in names},
    )


def _as_frame(names: np.ndarray, table: np.ndarray) -> object:
    """Give the columns their names, for steps that were fitted under ``set_output``."""
    library = import_module("pandas" if find_spec("pandas") else "polars")
    return library.DataFrame(dict(zip(names, table.T, strict=True)))


def _untransformed(transformer: BaseEstimator, predicted: np.ndarray) -> np.ndarray:
    targets = np.asarray(transformer.inverse_transform(predicted.reshape(len(predicted), -1)))
    return targets[:, 0] if targets.shape[1] == 1 else targets
