"""How held-out scores are judged and blended, for classes and for numbers."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import log_softmax, softmax

# What calibration expects, and falls back on where held-out images say little.
_USUAL_WEIGHTS = np.array([0.5, 0.15, 4.0])
"""Of the log priors, the discriminants and the kernel."""
_USUAL_BIAS = 0.3
"""The standard deviation of a class's shift."""


class Blend(NamedTuple):
    """The final scores are the weighted sum of each model's, plus the offsets."""

    weights: np.ndarray
    offsets: np.ndarray


class Classification(NamedTuple):
    """The held-out rows of a classification. Scores become logits."""

    targets: np.ndarray
    weights: np.ndarray
    priors: np.ndarray
    known: np.ndarray
    """For each row and class, whether the class was there to be learnt."""

    def losses(self, scores: np.ndarray) -> np.ndarray:
        """Return each row's Brier score after calibration. One wild image cannot rule it."""
        logits = self.blended(scores[np.newaxis], self.blend(scores[np.newaxis], bias=0))
        return np.sum((softmax(logits, axis=1) - self.targets) ** 2, axis=1)

    def are_flawless(self, scores: np.ndarray) -> bool:
        possible = np.where(self.known, scores, -np.inf)
        return np.array_equal(possible.argmax(axis=1), self.targets.argmax(axis=1))

    def blended(self, scores: np.ndarray, blend: Blend) -> np.ndarray:
        logits = np.tensordot(blend.weights, scores, 1) + blend.offsets
        return np.where(self.known, logits, -np.inf)

    def blend(self, scores: np.ndarray, bias: float = _USUAL_BIAS) -> Blend:
        """Scale the scores and shift each class, so that the held-out labels are most probable.

        Weights have log-normal priors and shifts normal ones, so all stay finite where no image
        is misjudged.
        """
        log_priors = np.log(np.where(self.priors > 0, self.priors, 1))
        stacked = np.array([np.broadcast_to(log_priors, self.known.shape), *scores])
        count, truth = len(stacked), self.targets > 0
        room = bias * truth.any(axis=0)  # a class that is never held out would only be pushed down
        usual = np.append(np.log(_USUAL_WEIGHTS[:count]), np.zeros(len(log_priors)))

        def as_blend(point: np.ndarray) -> Blend:
            weights = np.exp(point[:count])
            offsets = weights[0] * log_priors + room * point[count:]
            return Blend(weights[1:], np.where(self.priors > 0, offsets, -np.inf))

        def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
            log_chances = log_softmax(self.blended(scores, as_blend(point)), axis=1)
            excess = (np.exp(log_chances) - truth) * self.weights[:, np.newaxis]
            by_weight = np.exp(point[:count]) * np.tensordot(stacked, excess, 2)
            gradient = np.append(by_weight, room * excess.sum(axis=0)) + point - usual
            return np.sum((point - usual) ** 2) / 2 - self.weights @ log_chances[truth], gradient

        return as_blend(minimize(cost, usual, jac=True, bounds=Bounds(-15, 10), tol=1e-6).x)


class Regression(NamedTuple):
    """The held-out rows of a regression. Scores are the standardised targets."""

    targets: np.ndarray
    weights: np.ndarray

    def losses(self, scores: np.ndarray) -> np.ndarray:
        return np.sum((scores - self.targets) ** 2, axis=1)

    def blended(self, scores: np.ndarray, blend: Blend) -> np.ndarray:
        return np.sum(blend.weights[:, np.newaxis] * scores, axis=0)

    def blend(self, scores: np.ndarray) -> Blend:
        """Return the weighted mean of least squared error, for each target."""
        if len(scores) == 1:
            return Blend(np.ones((1, 1)), np.zeros(1))
        line, kernel = scores
        gap = kernel - line
        size, gain = self.weights @ gap**2, self.weights @ (gap * (self.targets - line))
        share = np.clip(gain / np.where(size > 0, size, 1), 0, 1)
        return Blend(np.array([1 - share, share]), np.zeros(1))


def caution(logits: np.ndarray, weights: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Return the factor, at most 1, that leaves held-out logits no surer than they were right.

    Half a right answer and half a wrong one are added, as in Jeffreys' estimate of a share, and
    more where there are few images, which may all be right by luck.
    """
    added, factors = 0.5 + (10 / len(wrong)) ** 2, np.geomspace(1e-6, 1, 31)
    n_right = len(wrong) * np.average(~wrong, weights=weights) + added
    sureness = [softmax(factor * logits, axis=1).max(axis=1) @ weights for factor in factors]
    return np.interp(n_right / (len(wrong) + 2 * added) * weights.sum(), sureness, factors)
