"""Learn the class of a cell from its filter responses and from the windows around it."""

from typing import Any

import numpy as np

from skfractal.segmentation._cells import Cells
from skfractal.segmentation._filters import N_RELATIVE_TO_IMAGE
from skfractal.segmentation._network import Layers, probabilities, train_network
from skfractal.segmentation._window_scores import Scorer, class_scores, fit_scorer


def describe(cells: Cells, places: np.ndarray, codes: np.ndarray) -> list[list[np.ndarray]]:
    """Return, tile by tile, some pixels' class numbers, responses, and rows for each window."""
    held, parts = cells.holding(places), []
    for tile in cells.tiles:
        found, rows, columns = tile.find(held)
        if len(found):
            parts.append([codes[found], *cells.features(tile).at(rows, columns)])
    return parts


def fit_classifier(
    described: list[list[np.ndarray]],
    extractors: list[Any],
    counts: np.ndarray,
    random: np.random.RandomState,
) -> tuple[list[Scorer], Layers]:
    """Return a scorer for each size of window, and the network that takes their scores.

    ``extractors`` has one for each size, and ``counts`` the labelled pixels of each (image, class).
    """
    codes, responses, *windows = (np.concatenate(parts) for parts in zip(*described, strict=True))
    # Grey levels, which have no scale, would be lost among the other columns.
    kept = [np.array([column.scale is None for column in e._columns()]) for e in extractors]
    scorers = [fit_scorer(table, codes, flags) for table, flags in zip(windows, kept, strict=True)]
    table = np.hstack([responses, *map(class_scores, scorers, windows)])
    # Where each image is of one class, it tells nothing to compare a cell with its whole image.
    is_mixed = np.count_nonzero(counts, axis=1).max() > 1
    unused = slice(0 if is_mixed else N_RELATIVE_TO_IMAGE)
    table[:, unused] = 0
    layers = train_network(table, codes, random)
    layers[0][0][:, unused] = 0
    # Undo the favour that rare classes had in the sample.
    layers[-1][1][:, 0] += np.log(counts.sum(axis=0) / np.bincount(codes))
    return scorers, layers


def classify(cells: Cells, scorers: list[Scorer], layers: Layers) -> np.ndarray:
    """Return the probabilities as (class, cell, cell)."""
    found = np.empty((len(layers[-1][0]), *cells.shape), np.float32)
    for tile in cells.tiles:
        features = cells.features(tile).everywhere(scorers)
        found[:, tile.rows, tile.columns] = probabilities(layers, features)
    return found
