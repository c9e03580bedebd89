"""Which measures, at which scales, a model's predictions follow."""

from collections.abc import Hashable

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch

from skfractal._images.collection import Images
from skfractal._images.estimator import images_of, reading_of
from skfractal._images.resampling import TOLERANCE
from skfractal._images.runner import Job, Runner
from skfractal._kernels.stack import Stack
from skfractal._kernels.texture.pixel_maps import CELL_MEASURES, cell_means
from skfractal._kernels.texture.pooling import Rectangles
from skfractal.features._base import FeatureExtractor
from skfractal.features._fractal import FractalFeatures
from skfractal.inspection._response import as_outputs, check_explainable, targets_of
from skfractal.models._parts import Parts, inner_parts, run, steps_of, take_apart
from skfractal.models._rows import as_rows

_SHAPES = "edge", "bright_ridge", "dark_ridge", "bright_spot", "dark_spot"
# Squares let a spot outweigh the faint ring of opposite sign that surrounds it.
_SQUARES = [CELL_MEASURES.index(f"{name}_squared") for name in _SHAPES]


def grouped_importance(estimator: BaseEstimator, X: Images, *, target: Hashable = None) -> Bunch:
    """Find how closely a model's predictions follow each measure and scale, and which way.

    The columns are many and much alike, so their weights change from one set of specimens to the
    next. What a prediction goes with is steadier, and is what shows where a signal lies (Haufe et
    al., 2014). The importance of a group of columns is the mean of their squared correlations with
    the prediction, over the images. It does not say that the model could not do without them.

    The direction comes from the strength of edges, ridges and spots at each scale, against all the
    others of the same image, so that lighting has no say.

    Parameters
    ----------
    estimator : fitted classifier or regressor
        Built on :class:`~skfractal.FractalFeatures`; if on several, the first one's columns count.
        A classifier is explained by its scores, and a growth rate by its logarithm.
    X : collection of images
        Three or more, like those that the model is meant for. The training images will do.
    target : class label or int, default=None
        The one class, or output of a regressor, to explain. None is all together.

    Returns
    -------
    Bunch
        measures : list of str
            From the most important to the least.
        scales : ndarray of shape (n_scales,)
            The size of the detail that each octave sees, in pixels. It is NaN for columns that
            have no scale, such as the tone.
        scales_um : ndarray of shape (n_scales,) or None
            The same in µm, if the model was trained at one known pixel size.
        importances : ndarray of shape (n_measures, n_scales)
            Mean R², from 0 to 1, adjusted for the number of images; NaN where there is no column.
            A column that relates two measures counts for both.
        by_measure, by_scale : ndarray
            The same, over all the columns of a measure, and of a scale.
        targets : list
            The classes, or the numbers of the outputs, that are explained.
        directions : ndarray of shape (n_targets, n_measures, n_scales)
            How ln strength changes as a target's score rises by one standard deviation: −0.2 is
            about a fifth less. It is NaN for the other measures.
        findings : list of str
            For each target, the ridge or spot that changes most, in words.

    See Also
    --------
    measure_images : See what a measure responds to.
    skfractal.plot.ImportanceDisplay : Draw the result.

    References
    ----------
    S. Haufe et al., "On the interpretation of weight vectors of linear models in multivariate
    neuroimaging", NeuroImage 2014;87:96-110.

    Examples
    --------
    >>> from skfractal import inspection, make_fractal_pipeline
    >>> from skfractal.datasets import make_fbm_surface
    >>> hurst = [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]
    >>> surfaces = [make_fbm_surface((64, 64), h, random_state=i) for i, h in enumerate(hurst)]
    >>> model = make_fractal_pipeline().fit(surfaces, hurst)
    >>> found = inspection.grouped_importance(model, surfaces)
    >>> found.scales, found.importances.shape
    (array([1., 2., 4.]), (11, 3))
    >>> found.findings
    ['Output 0 rises with ... at ... px']
    """
    check_explainable(estimator)
    parts = take_apart(estimator, "response")
    candidates = inner_parts(estimator) if parts is None else [parts]
    source = next((p for p in candidates if isinstance(p.extractor, FractalFeatures)), None)
    if source is None:
        raise ValueError(
            "estimator must be built on FractalFeatures, whose columns have measures and scales; "
            "for others, see sklearn.inspection.permutation_importance"
        )
    X = as_rows(X)
    table = source.measure(X)
    is_sound = np.isfinite(table).all(axis=1)
    table = table[is_sound]
    if len(table) < 3:
        raise ValueError("X needs three images or more; contribution_map explains a single one")
    if parts is None:
        responses = np.asarray(run(steps_of(estimator, "response"), X))[is_sound]
    else:
        responses = parts.finish(table.copy())
    outputs = as_outputs(responses, estimator)
    targets = targets_of(estimator, outputs.shape[1], target)
    if target is not None:
        outputs, targets = outputs[:, [targets.index(target)]], [target]
    # The scores of classes share a unit. A regressor's outputs may not, so each counts alike.
    weights = outputs.var(axis=0) if hasattr(estimator, "classes_") else np.ones(outputs.shape[1])
    weights *= _varies(outputs)
    if not weights.any():
        raise ValueError("The model predicts the same for every image, so nothing is important")
    squares = (_unit_columns(table).T @ _unit_columns(outputs)) ** 2 @ (weights / weights.sum())
    adjusted = 1 - (1 - squares) * (len(table) - 1) / (len(table) - 2)

    columns = source.extractor.describe_columns()
    measures = list(dict.fromkeys(name for column in columns for name in column.measures))
    scales = sorted({column.scale for column in columns}, key=lambda scale: scale or np.inf)
    of_measure = np.array([[name in column.measures for column in columns] for name in measures])
    of_scale = np.array([[column.scale == scale for column in columns] for scale in scales])

    def mean_over(members: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.maximum(members @ adjusted / members.sum(axis=-1), 0)

    order = np.argsort(-mean_over(of_measure), kind="stable")
    measures = [measures[place] for place in order]
    in_pixels, pixel_size = np.array(scales, np.float64), _one_pixel_size(source.extractor)
    standardised = _unit_columns(outputs).T / np.sqrt(len(outputs))
    changes = np.tensordot(standardised, _log_strengths(source, X, is_sound), 1)
    directions = np.full((len(targets), len(measures), len(scales)), np.nan)
    for place, name in enumerate(measures):
        if name in _SHAPES:
            directions[:, place, : changes.shape[1]] = changes[..., _SHAPES.index(name)]
    found = Bunch(
        measures=measures,
        scales=in_pixels,
        scales_um=None if pixel_size is None else in_pixels * pixel_size * 1e6,
        importances=mean_over(of_measure[order, np.newaxis] & of_scale),
        by_measure=mean_over(of_measure[order]),
        by_scale=mean_over(of_scale),
        targets=targets,
        directions=directions,
    )
    subject = "{} has" if hasattr(estimator, "classes_") else "Output {} rises with"
    pairs = zip(targets, changes, strict=True)
    return Bunch(**found, findings=[_finding(found, subject.format(t), c) for t, c in pairs])


def _log_strengths(source: Parts, X: Images, wanted: np.ndarray) -> np.ndarray:
    """Return ln of each shape's RMS, as (image, octave, shape), less each image's overall gain."""
    extractor = source.extractor

    def strengths(stack: Stack) -> np.ndarray:
        means = cell_means(stack, extractor.octaves_.tolist(), Rectangles([0], [0], stack.shape))
        return np.sqrt(means[0, :, :, 0, 0][:, _SQUARES])

    images = images_of(extractor, run(source.before, X))
    places = np.flatnonzero(wanted).tolist()
    runner = Runner(images, reading_of(extractor), skip_faults=True)
    found = runner.run(Job(function=strengths), places).results
    means = np.array([found[place] for place in places], np.float64)
    logs = np.log(means / (means.mean(axis=(1, 2), keepdims=True) + 1e-300) + 1e-3)
    logs -= logs.mean(axis=0)
    return logs - np.median(logs, axis=(1, 2), keepdims=True)


def _finding(found: Bunch, subject: str, changes: np.ndarray) -> str:
    """Describe the ridge or spot that changes most, given the changes as (octave, shape)."""
    # Any mark has edges, and a ring of the opposite sign. So it counts as it exceeds its opposite.
    marks, opposites = changes[:, 1:], changes[:, [2, 1, 4, 3]]
    excess = np.where(np.abs(marks) > np.abs(opposites), np.abs(marks - opposites), 0)
    scale, mark = np.unravel_index(excess.argmax(), excess.shape)
    size = f"{found.scales[scale]:g} px"
    size = size if found.scales_um is None else f"{found.scales_um[scale]:.2g} µm"
    return f"{subject} {'more' if marks[scale, mark] > 0 else 'less'} {_SHAPES[1 + mark]} at {size}"


def _varies(table: np.ndarray) -> np.ndarray:
    return np.ptp(table, axis=0) > 1e-12 * np.abs(table).max(axis=0)


def _unit_columns(table: np.ndarray) -> np.ndarray:
    centred = table - table.mean(axis=0)
    return centred / np.where(_varies(table), np.linalg.norm(centred, axis=0), np.inf)


def _one_pixel_size(extractor: FeatureExtractor) -> float | None:
    sizes = extractor.pixel_size_range_
    if sizes is None or (sizes[1] > sizes[0] * (1 + TOLERANCE) ** 2).any():
        return None
    return float(np.exp(np.log(sizes).mean()))
