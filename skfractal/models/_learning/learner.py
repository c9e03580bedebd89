"""From a table of features to a fitted model, with what it made of the rows that it held out."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from skfractal.linear._ridge import standardize
from skfractal.models._learning.folds import deal_folds, known_elsewhere
from skfractal.models._learning.goals import Classes, Numbers
from skfractal.models._learning.kernel import Kernel, fit_kernel, kernel_values
from skfractal.models._learning.linear import Choice, Line, LinearFits
from skfractal.models._learning.search import search
from skfractal.models._learning.views import Changes, Nuisance, lots

USUAL_ALPHA = 0.1
MOST_EXAMPLES = 4000
"""Of the kernel. Fitting costs the cube of their number, and predicting grows with it."""
ROOM_FOR_VIEWS = 1000
"""Views make the examples up to this number. They help most where images are few."""

_WEIGHT_OF_A_VIEW = 0.25
# The gamma and the ridge of the kernel. A wide one is nearly quadratic, which suits numbers.
_KERNEL_OF_CLASSES = 0.5, 0.02
_KERNEL_OF_NUMBERS = 0.15, 0.005


class Learnt(NamedTuple):
    """Scores are ``table @ coef.T + intercept``, plus ``curved_part`` if there is a kernel."""

    choice: Choice
    coef: np.ndarray
    intercept: np.ndarray
    kernel: Kernel | None
    judged: np.ndarray
    """Which rows could be held out."""
    held_out: np.ndarray
    """Their scores."""
    groups: np.ndarray
    """The groups that were held out."""


def curved_part(kernel: Kernel, table: np.ndarray) -> np.ndarray:
    """Return what a learnt kernel adds to the scores of some rows."""
    return kernel_values(kernel, table - kernel["centre"]) * kernel["weight"]


class Learner:
    """One training set. Targets are columns of 0 and 1 for classes, or standardised numbers."""

    def __init__(
        self,
        table: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray | None,
        changes: Mapping[Nuisance, Changes],
        *,
        of_classes: bool,
    ) -> None:
        self._weights = weights = weights / weights.mean()
        features, self._centre, self._scale = standardize(table, weights)
        self._features, self._targets = features.astype(np.float32), targets
        self._of_classes, self._lots = of_classes, lots(table)

        # Copies of an image would otherwise vouch for each other.
        distinct = np.unique(table.sum(axis=1), return_inverse=True)[1]
        if groups is None or not self._split(groups):
            self._split(distinct)
        varies = features.any(axis=0)
        self._changes = {
            kind: found._replace(
                differences=np.multiply(found.differences, varies / self._scale, dtype=np.float32)
            )
            for kind, found in changes.items()
        }
        self._linear = LinearFits(
            features, targets, weights, self._folds, self._changes, of_classes=of_classes
        )

    def learn(self, alpha: float | None, *, choose_nuisances: bool, kernel: bool) -> Learnt:
        """Fit the model. An ``alpha`` of None is chosen too."""
        lines = self._linear.fit

        def linear_scores(choice: Choice) -> np.ndarray:
            return self._held_out(lambda fold, rows: _scores(lines(choice, fold), rows))

        goal = self._goal()
        choice = search(
            Choice(tuple(self._changes), USUAL_ALPHA if alpha is None else alpha),
            linear_scores,
            goal,
            self._groups[self._judged],
            nuisances=choose_nuisances,
            penalty=alpha is None,
        )

        def kernel_scores(fold: int, rows: np.ndarray) -> np.ndarray:
            return kernel_values(self._fit_kernel(choice, fold), rows)

        scores = [linear_scores(choice), *([self._held_out(kernel_scores)] if kernel else [])]
        blend = goal.blend(scores)

        line, (of_line, *of_kernel) = lines(choice, None), blend.weights
        coef = (line.slopes * of_line).T / self._scale
        intercept = line.offsets * of_line + blend.offsets - coef @ self._centre
        curved = None
        if np.any(of_kernel):
            curved = self._fit_kernel(choice, None)
            curved["scale"] /= self._scale
            curved |= {"centre": self._centre, "weight": of_kernel[0]}
        held_out = goal.blended(scores, blend)
        return Learnt(choice, coef, intercept, curved, self._judged, held_out, self._groups)

    def _split(self, groups: np.ndarray) -> bool:
        """Make folds of these groups, and tell whether most rows can then be held out."""
        if self._of_classes:
            classes = self._targets.argmax(axis=1)
            rarity = np.argsort(np.argsort(self._targets.sum(axis=0), kind="stable"))
            self._folds = deal_folds(groups, rarity[classes], self._lots)
            self._judged = known_elsewhere(classes, self._folds)
        else:
            self._folds = deal_folds(groups, self._targets[:, 0], self._lots)
            self._judged = np.full(len(groups), self._folds.any())
        self._groups = groups
        return self._judged.mean() > 0.5

    def _goal(self) -> Classes | Numbers:
        targets, weights = self._targets[self._judged], self._weights[self._judged]
        if not self._of_classes:
            return Numbers(targets, weights)
        known = self._held_out(lambda fold, _: self._targets[self._folds != fold].any(axis=0))
        priors = np.average(self._targets, axis=0, weights=self._weights)
        return Classes(targets, weights, priors, known > 0)

    def _held_out(self, predict: Callable[[int, np.ndarray], np.ndarray]) -> np.ndarray:
        """Gather ``predict(fold, its features)`` for the rows that can be judged."""
        scores = np.empty(self._targets.shape)
        for fold in np.unique(self._folds[self._judged]).tolist():
            scores[self._folds == fold] = predict(fold, self._features[self._folds == fold])
        return scores[self._judged]

    def _fit_kernel(self, choice: Choice, without: int | None) -> Kernel:
        """Fit to the images outside a fold and, while there is room, to their views."""
        rows = np.argsort(self._lots, kind="stable")[:MOST_EXAMPLES]
        features, weights = self._features[rows], self._weights[rows]
        if choice.ignored and len(rows) < ROOM_FOR_VIEWS:
            changes = [self._changes[kind] for kind in choice.ignored]
            images = np.concatenate([found.images for found in changes])
            differences = np.vstack([found.differences for found in changes])
            kept = np.argsort(lots(differences), kind="stable")[: ROOM_FOR_VIEWS - len(rows)]
            features = np.vstack([features, self._features[images[kept]] + differences[kept]])
            weights = np.append(weights, _WEIGHT_OF_A_VIEW * self._weights[images[kept]])
            rows = np.append(rows, images[kept])
        used = self._folds[rows] != without
        # Distances count each feature as much as the linear model does.
        metric = np.linalg.norm(self._linear.fit(choice, without).slopes, axis=1)
        settings = _KERNEL_OF_CLASSES if self._of_classes else _KERNEL_OF_NUMBERS
        return fit_kernel(
            features[used], self._targets[rows[used]], weights[used], metric, *settings
        )


def _scores(line: Line, features: np.ndarray) -> np.ndarray:
    return features @ line.slopes + line.offsets
