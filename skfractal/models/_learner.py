"""From a table of features to a linear and a kernel model, tuned and blended on held-out groups."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky

from skfractal.linear._ridge import standardize
from skfractal.models._linear_fits import Choice, LinearFits
from skfractal.models._objectives import Blend, Classification, Regression
from skfractal.models._rows import in_batches
from skfractal.models._views import Changes, Nuisance, random_keys

N_FOLDS = 5
USUAL_ALPHA = 0.1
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
    """Scores are ``table @ coef.T + intercept``, plus ``kernel_scores`` if there is a kernel."""

    choice: Choice
    blend: Blend
    coef: np.ndarray
    intercept: np.ndarray
    kernel: Kernel | None
    judged: np.ndarray
    """Which rows could be held out."""
    held_out: np.ndarray
    """Their scores."""

    def times(self, factor: np.ndarray) -> "Learnt":
        """Return the model whose scores are multiplied by one factor, or by one for each target."""
        kernel = self.kernel and self.kernel | {"weight": self.kernel["weight"] * factor}
        coef, intercept = (self.coef.T * factor).T, self.intercept * factor
        return self._replace(coef=coef, intercept=intercept, kernel=kernel)


class Learner:
    """One training set. Targets are columns of 0 and 1 for classes, or standardised numbers."""

    def __init__(
        self,
        table: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray,
        changes: Mapping[Nuisance, Changes],
        *,
        of_classes: bool,
    ) -> None:
        self._weights = weights = weights / weights.mean()
        features, self._centre, self._scale = standardize(table, weights)
        self._features, self._targets, self._groups = features.astype(np.float32), targets, groups
        self._of_classes, self._keys = of_classes, random_keys(table)
        self._objective: Classification | Regression
        if of_classes:
            rarity = np.argsort(np.argsort(targets.sum(axis=0), kind="stable"))
            self._folds = deal_folds(groups, rarity[targets.argmax(axis=1)], self._keys)
            known = np.array([targets[self._folds != k].any(axis=0) for k in range(N_FOLDS)])
            self._judged = judged = known[self._folds, targets.argmax(axis=1)]
            priors = np.average(targets, axis=0, weights=weights)
            known = known[self._folds[judged]]
            self._objective = Classification(targets[judged], weights[judged], priors, known)
        else:
            self._folds = deal_folds(groups, targets[:, 0], self._keys)
            self._judged = np.full(len(groups), True)
            self._objective = Regression(targets, weights)
        factors = features.any(axis=0) / self._scale
        self._changes = {
            kind: Changes(images, np.multiply(differences, factors, dtype=np.float32), weight)
            for kind, (images, differences, weight) in changes.items()
        }
        self._linear = LinearFits(
            features, targets, weights, self._folds, self._changes, of_classes=of_classes
        )

    def learn(self, alpha: float | None, *, choose_nuisances: bool, kernel: bool) -> Learnt:
        """Fit the model. An ``alpha`` of None is chosen too."""
        choice = self._search(alpha, choose_nuisances)
        scores = [self._linear_scores(choice), *([self._kernel_scores(choice)] if kernel else [])]
        blend = self._objective.blend(scores)

        line, (of_line, *of_kernel) = self._linear.fit(choice), blend.weights
        coef = (line.slopes * of_line).T / self._scale
        intercept = line.offsets * of_line + blend.offsets - coef @ self._centre
        curved = None
        if np.any(of_kernel):
            curved = self._fit_kernel(choice, None)
            curved["scale"] /= self._scale
            curved = in_full_precision(curved | {"centre": self._centre, "weight": of_kernel[0]})
        held_out = self._objective.blended(scores, blend)
        return Learnt(choice, blend, coef, intercept, curved, self._judged, held_out)

    def judge(self, learnt: Learnt) -> Learnt:
        """Hold this learner's groups out of a model whose choices were made on other groups."""
        scores = [self._linear_scores(learnt.choice)]
        if learnt.kernel is not None:
            scores.append(self._kernel_scores(learnt.choice))
        blend = learnt.blend._replace(weights=learnt.blend.weights[: len(scores)])
        return learnt._replace(judged=self._judged, held_out=self._objective.blended(scores, blend))

    def _search(self, alpha: float | None, choose_nuisances: bool) -> Choice:
        """Ignore everything, at the usual penalty, unless another choice is clearly better.

        Training images seldom show all that will vary, and the least of several noisy errors is
        mostly luck. So a step has to gain two standard errors.
        """
        best = Choice(tuple(self._changes), USUAL_ALPHA if alpha is None else alpha)
        objective, groups = self._objective, self._groups[self._judged]
        if objective.are_flawless(self._linear_scores(best)):
            return best
        losses = cache(lambda choice: objective.losses(self._linear_scores(choice)))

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
        kinds = best.ignored if choose_nuisances else ()
        for dropped in [*([kind] for kind in reversed(kinds)), kinds]:
            step = best._replace(ignored=tuple(k for k in best.ignored if k not in dropped))
            best = step if is_better(step) else best
        return best

    def _linear_scores(self, choice: Choice) -> np.ndarray:
        return self._held_out(lambda fold, rows: self._linear.fit(choice, fold).scores(rows))

    def _kernel_scores(self, choice: Choice) -> np.ndarray:
        return self._held_out(
            lambda fold, rows: kernel_values(self._fit_kernel(choice, fold), rows)
        )

    def _held_out(self, predict: Callable[[int, np.ndarray], np.ndarray]) -> np.ndarray:
        """Gather ``predict(fold, its features)`` for the rows that can be judged."""
        scores = np.empty(self._targets.shape)
        for fold in np.unique(self._folds[self._judged]).tolist():
            scores[self._folds == fold] = predict(fold, self._features[self._folds == fold])
        return scores[self._judged]

    def _fit_kernel(self, choice: Choice, without: int | None) -> Kernel:
        """Fit to the images outside a fold and, while there is room, to their views."""
        rows = np.argsort(self._keys, kind="stable")[:MOST_EXAMPLES]
        features, weights = self._features[rows], self._weights[rows]
        if choice.ignored and len(rows) < ROOM_FOR_VIEWS:
            images = np.concatenate([self._changes[kind].images for kind in choice.ignored])
            differences = np.vstack([self._changes[kind].differences for kind in choice.ignored])
            kept = np.argsort(random_keys(differences), kind="stable")[: ROOM_FOR_VIEWS - len(rows)]
            features = np.vstack([features, self._features[images[kept]] + differences[kept]])
            weights = np.append(weights, _WEIGHT_OF_A_VIEW * self._weights[images[kept]])
            rows = np.append(rows, images[kept])
        used = self._folds[rows] != without
        # Distances count each feature as much as the linear model does.
        metric = np.linalg.norm(self._linear.fit(choice, without).slopes, axis=1)
        settings = _KERNEL_OF_CLASSES if self._of_classes else _KERNEL_OF_NUMBERS
        targets = self._targets[rows[used]]
        return fit_kernel(features[used], targets, weights[used], metric, *settings)


def deal_folds(groups: np.ndarray, strata: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return each row's fold, dealing out the groups in the order of their least stratum.

    Every fold then gets its share of each class, or of each part of a target's range. The keys
    break ties.
    """
    least = np.full((2, groups.max() + 1), np.inf)
    for found, values in zip(least, (keys, strata), strict=True):
        np.minimum.at(found, groups, values)
    return (np.argsort(np.lexsort(least)) % N_FOLDS)[groups]


def fit_kernel(
    features: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    metric: np.ndarray,
    gamma: float,
    ridge: float,
) -> Kernel:
    """Fit a ridge regression with the kernel exp(−gamma × squared distance).

    The features are centred, and their mean square length counts as 1. An ordinary row has a
    weight of 1.
    """
    length = np.sqrt(np.average(features**2 @ metric**2, weights=weights)) or 1
    scale = metric * np.sqrt(gamma) / length
    examples = (features * scale).astype(np.float32)
    squares = np.einsum("ij,ij->i", examples, examples)
    similarities = _similarities(examples, examples, squares)
    similarities[np.diag_indices(len(examples))] += ridge / weights
    mean = np.average(targets, axis=0, weights=weights)
    factor = cholesky(similarities.T, lower=True, overwrite_a=True, check_finite=False)
    duals = cho_solve((factor, True), (targets - mean).astype(np.float32), check_finite=False)
    return {"scale": scale, "examples": examples, "squares": squares, "duals": duals, "mean": mean}


def in_full_precision(kernel: Kernel) -> Kernel:
    """Make a kernel compute in float64, so that a row's score does not depend on its batch."""
    examples, duals = kernel["examples"].astype(np.float64), kernel["duals"].astype(np.float64)
    return kernel | {"examples": examples, "squares": np.sum(examples**2, axis=1), "duals": duals}


def kernel_values(kernel: Kernel, features: np.ndarray) -> np.ndarray:
    """Return the fitted targets of some rows."""
    examples, squares, duals = kernel["examples"], kernel["squares"], kernel["duals"]
    rows = np.multiply(features, kernel["scale"], dtype=examples.dtype)
    values = [_similarities(batch, examples, squares) @ duals for batch in in_batches(rows)]
    return np.concatenate(values) + kernel["mean"]


def kernel_scores(kernel: Kernel, table: np.ndarray) -> np.ndarray:
    """Return what a learnt kernel adds to the scores of some rows."""
    return kernel_values(kernel, table - kernel["centre"]) * kernel["weight"]


def _similarities(rows: np.ndarray, examples: np.ndarray, squares: np.ndarray) -> np.ndarray:
    exponents = 2 * rows @ examples.T
    exponents -= np.einsum("ij,ij->i", rows, rows)[:, np.newaxis]
    exponents -= squares
    return np.exp(exponents, out=exponents)
