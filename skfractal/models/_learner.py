"""From a table of features to a linear and a kernel model, tuned and blended on held-out groups."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky

from skfractal.linear._ridge import standardize
from skfractal.models._familiarity import look_alike_clusters
from skfractal.models._linear_fits import Choice, LinearFits, even_sample
from skfractal.models._objectives import Classification, Regression, caution
from skfractal.models._rows import in_batches
from skfractal.models._views import Changes

N_FOLDS = 5
USUAL_ALPHA = 0.1
CLUSTER_SIZE = 10
"""That many look-alikes are about as hard to predict as a new specimen of steel."""
MOST_EXAMPLES = 4000
"""Of the kernel. Fitting costs the cube of their number, and predicting grows with it."""
ROOM_FOR_VIEWS = 1000
"""Views make the examples up to this number. They help most where images are few."""

_ALPHA_STEP, _LEAST_ALPHA, _GREATEST_ALPHA = 4.0, 1e-3, 1e3
_STANDARD_ERRORS = 2.0
_WEIGHT_OF_A_VIEW = 0.25
# The gamma and the ridge of the kernel. A wide one is nearly quadratic, which suits numbers.
_KERNEL_OF_CLASSES = 0.5, 0.02
_KERNEL_OF_NUMBERS = 0.15, 0.005

Kernel = dict[str, np.ndarray]


class Learnt(NamedTuple):
    """Scores are ``table @ coef.T + intercept``, plus ``kernel_values`` if there is a kernel."""

    choice: Choice
    coef: np.ndarray
    intercept: np.ndarray
    kernel: Kernel | None
    groups: np.ndarray
    """Those that were held out to find the errors."""
    errors: np.ndarray
    """For each row that could be held out, its residuals, or whether its class was wrong."""
    loss: np.ndarray
    """Their weighted mean square."""


class Learner:
    """One training set. Targets are columns of numbers, or of booleans for classes."""

    def __init__(
        self, table: np.ndarray, y: np.ndarray, weights: np.ndarray, changes: dict[str, Changes]
    ) -> None:
        self._sums = table.sum(axis=1)
        self._weights = weights / weights.mean()
        self._features, self._centre, self._scale = standardize(table, self._weights)
        self._classes = y.argmax(axis=1) if y.dtype == bool else None
        in_units: tuple = standardize(y, weights) if self._classes is None else (1.0 * y, 0, 1)
        self._targets, self._target_mean, self._target_scale = in_units
        factors = self._features.any(axis=0) / self._scale
        self._changes = {
            kind: Changes(images, np.multiply(differences, factors, dtype=np.float32), weight)
            for kind, (images, differences, weight) in changes.items()
        }

    def learn(
        self, groups: np.ndarray | None, alpha: float | None, drops_views: bool, has_kernel: bool
    ) -> Learnt:
        """Fit the model. An ``alpha`` of None is chosen too.

        Without groups, single images make the better choices, but clusters of images that look
        alike show the error on new specimens. So each is held out in turn.
        """
        # Copies of an image stay together, or they would vouch for each other.
        _, distinct, singles = np.unique(self._sums, return_index=True, return_inverse=True)
        self._hold_out(singles if groups is None else groups)
        choice = self._search(alpha, drops_views)
        scores = self._scores(choice, has_kernel)
        blend = self._objective.blend(scores)
        line, (of_line, *of_kernel) = self._linear.fit(choice), blend.weights
        kernel = self._fit_kernel(choice, None) if np.any(of_kernel) else None
        if groups is None:
            groups = self._look_alikes(distinct)[singles]
        if groups.max() < self._groups.max():
            self._hold_out(groups)
            scores = self._scores(choice, has_kernel)

        held_out, weights = self._objective.blended(scores, blend), self._weights[self._judged]
        if self._classes is None:
            factor, errors = self._target_scale, (self._targets - held_out) * self._target_scale
        elif (errors := held_out.argmax(axis=1) != self._classes[self._judged]).size:
            factor = caution(held_out, weights, errors)
        else:  # each class has one image, so all classes stay about equally probable
            factor = 0.01 / (1 + np.ptp(line.scores(self._features) * of_line))
        loss = np.average(errors**2, axis=0, weights=weights) if len(errors) else np.array(np.nan)
        coef = (line.slopes * of_line * factor).T / self._scale
        intercept = (line.offsets * of_line + blend.offsets) * factor + self._target_mean
        if kernel is not None:
            kernel |= {"scale": kernel["scale"] / self._scale, "centre": self._centre}
            kernel = in_full_precision(kernel, of_kernel[0] * factor)
        return Learnt(choice, coef, intercept - coef @ self._centre, kernel, groups, errors, loss)

    def _hold_out(self, groups: np.ndarray) -> None:
        """Deal these groups into the folds that are held out from now on."""
        targets, weights, classes = self._targets, self._weights, self._classes
        self._objective: Classification | Regression
        if classes is None:
            folds, judged = deal_folds(groups, targets[:, 0], self._sums), weights > 0
            self._objective = Regression(targets, weights)
        else:
            rarity = np.argsort(np.argsort(targets.sum(axis=0), kind="stable"))
            folds = deal_folds(groups, rarity[classes], self._sums)
            known = np.array([targets[folds != fold].any(axis=0) for fold in range(N_FOLDS)])
            judged, priors = known[folds, classes], np.average(targets, axis=0, weights=weights)
            known = known[folds[judged]]
            self._objective = Classification(targets[judged], weights[judged], priors, known)
        self._groups, self._folds, self._judged = groups, folds, judged
        self._linear = LinearFits(
            self._features, targets, weights, folds, self._changes, of_classes=classes is not None
        )

    def _look_alikes(self, rows: np.ndarray) -> np.ndarray:
        """Number clusters of these images that look alike in what the target does not explain.

        Clusters of like targets would make each fold extrapolate, as no new specimen does. The
        images of a small class stay single, since one cluster could take them all.
        """
        features, trend, small_class = self._features[rows], self._targets[rows], None
        if self._classes is None:
            trend = np.vander(trend[:, 0], 3)
        else:
            is_large = trend @ trend.sum(axis=0) > CLUSTER_SIZE
            small_class = np.where(is_large, -1, self._classes[rows])
        residuals = features - trend @ (np.linalg.pinv(trend) @ features)
        return look_alike_clusters(residuals, small_class, CLUSTER_SIZE, least=CLUSTER_SIZE)

    def _search(self, alpha: float | None, drops_views: bool) -> Choice:
        """Ignore everything, at the usual penalty, unless another choice is clearly better.

        Training images seldom show all that will vary, and the least of several noisy errors is
        mostly luck. So a step has to gain two standard errors.
        """
        best = Choice(tuple(self._changes), USUAL_ALPHA if alpha is None else alpha)
        objective, groups = self._objective, self._groups[self._judged]
        if isinstance(objective, Classification) and objective.are_flawless(self._scores(best)[0]):
            return best
        losses = cache(lambda choice: objective.losses(self._scores(choice)[0]))

        def is_better(choice: Choice) -> bool:
            gains = np.bincount(groups, objective.weights * (losses(best) - losses(choice)))
            sizes = np.bincount(groups, objective.weights)
            standard_error = np.linalg.norm(gains - sizes * gains.sum() / sizes.sum())
            return gains.sum() > _STANDARD_ERRORS * standard_error

        for factor in (1 / _ALPHA_STEP, _ALPHA_STEP) if alpha is None else ():
            while _LEAST_ALPHA <= best.alpha * factor <= _GREATEST_ALPHA and is_better(
                step := best._replace(alpha=best.alpha * factor)
            ):
                best = step
        # Views of one kind can do the harm of all, so that only dropping them all shows it.
        kinds = best.ignored if drops_views else ()
        for dropped in [kinds, *([kind] for kind in reversed(kinds))]:
            step = best._replace(ignored=tuple(k for k in best.ignored if k not in dropped))
            best = step if is_better(step) else best
        return best

    def _scores(self, choice: Choice, has_kernel: bool = False) -> np.ndarray:
        """Return the held-out scores of the linear model, and then of any kernel."""
        scores = np.empty((1 + has_kernel, *self._targets.shape))
        for fold in np.unique(self._folds[self._judged]).tolist():
            rows = self._folds == fold
            features = self._features[rows]
            scores[0, rows] = self._linear.fit(choice, fold).scores(features)
            if has_kernel:
                scores[1, rows] = kernel_values(self._fit_kernel(choice, fold), features)
        return scores[:, self._judged]

    def _fit_kernel(self, choice: Choice, without: int | None) -> Kernel:
        """Fit to the images outside a fold and, while there is room, to their views."""
        rows = even_sample(self._sums, MOST_EXAMPLES)
        features, weights = self._features[rows], self._weights[rows]
        if choice.ignored and len(rows) < ROOM_FOR_VIEWS:
            images = np.concatenate([self._changes[kind].images for kind in choice.ignored])
            differences = np.vstack([self._changes[kind].differences for kind in choice.ignored])
            kept = even_sample(self._sums[images], ROOM_FOR_VIEWS - len(rows))
            features = np.vstack([features, self._features[images[kept]] + differences[kept]])
            weights = np.append(weights, _WEIGHT_OF_A_VIEW * self._weights[images[kept]])
            rows = np.append(rows, images[kept])
        used = self._folds[rows] != without
        # Distances count each feature as much as the linear model does.
        metric = np.linalg.norm(self._linear.fit(choice, without).slopes, axis=1)
        targets = self._targets[rows]
        settings = _KERNEL_OF_NUMBERS if self._classes is None else _KERNEL_OF_CLASSES
        return fit_kernel(features[used], targets[used], weights[used], metric, settings)


def deal_folds(groups: np.ndarray, strata: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return each row's fold, dealing out the groups in the order of their least stratum.

    Every fold then gets its share of each class, or of each part of a target's range. The keys
    break ties, so that the order of the rows does not matter.
    """
    least = np.full((2, groups.max() + 1), np.inf)
    for found, values in zip(least, (keys, strata), strict=True):
        np.minimum.at(found, groups, values)
    return (np.argsort(np.lexsort(least)) % N_FOLDS)[groups]


def fit_kernel(
    features: np.ndarray, y: np.ndarray, weights: np.ndarray, metric: np.ndarray, settings: tuple
) -> Kernel:
    """Fit a ridge regression with the kernel exp(−gamma × squared distance).

    The features are centred, and their mean square length counts as 1. An ordinary row has a
    weight of 1. The settings are gamma and the ridge.
    """
    gamma, ridge = settings
    length = np.sqrt(np.average(features**2 @ metric**2, weights=weights)) or 1
    scale = metric * np.sqrt(gamma) / length
    examples = (features * scale).astype(np.float32)
    squares = np.einsum("ij,ij->i", examples, examples)
    similarities = _similarities(examples, examples, squares)
    similarities[np.diag_indices(len(examples))] += ridge / weights
    mean = np.average(y, axis=0, weights=weights)
    factor = cholesky(similarities.T, lower=True, overwrite_a=True, check_finite=False)
    duals = cho_solve((factor, True), (y - mean).astype(np.float32), check_finite=False)
    return {"scale": scale, "examples": examples, "squares": squares, "duals": duals, "mean": mean}


def in_full_precision(kernel: Kernel, factor: np.ndarray) -> Kernel:
    """Scale a kernel's values, and find them in float64 so that a row's batch does not matter."""
    examples, duals = kernel["examples"].astype(np.float64), kernel["duals"].astype(np.float64)
    scaled = {"duals": duals * factor, "mean": kernel["mean"] * factor}
    return kernel | scaled | {"examples": examples, "squares": np.sum(examples**2, axis=1)}


def kernel_values(kernel: Kernel, features: np.ndarray) -> np.ndarray:
    """Return the fitted targets of some rows."""
    examples, squares, duals = kernel["examples"], kernel["squares"], kernel["duals"]
    rows = np.multiply(features - kernel.get("centre", 0), kernel["scale"], dtype=examples.dtype)
    values = [_similarities(batch, examples, squares) @ duals for batch in in_batches(rows)]
    return np.concatenate(values) + kernel["mean"]


def _similarities(rows: np.ndarray, examples: np.ndarray, squares: np.ndarray) -> np.ndarray:
    exponents = rows @ examples.T
    exponents *= 2
    exponents -= np.einsum("ij,ij->i", rows, rows)[:, np.newaxis]
    exponents -= squares
    return np.exp(exponents, out=exponents)
