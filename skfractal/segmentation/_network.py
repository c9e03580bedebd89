"""A small neural network, trained by scikit-learn and kept as plain arrays."""

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.utils import gen_batches

Layers = list[tuple[np.ndarray, np.ndarray]]
"""The weights, as (outputs, inputs), and the biases, as (outputs, 1), of each layer."""

_WIDTHS = 64, 32
_NOISE = 0.5
_EPOCHS = 8
_BATCH_SIZE = 256
_PENALTY = 1.0
_LEARNING_RATE = 2e-3
_LEAST_SPREAD = 0.05  # inputs are logarithms and shares, and less than this is not worth enlarging
_CELLS_AT_A_TIME = 4096


def train_network(
    table: np.ndarray,
    codes: np.ndarray,
    random: np.random.RandomState,
) -> Layers:
    """Fit to rows whose classes are numbered from 0. This changes the table.

    Noise on the standardised inputs keeps the network from leaning on a few of them.
    """
    mean, spread = table.mean(axis=0, dtype=np.float64), table.std(axis=0, dtype=np.float64)
    spread += _LEAST_SPREAD
    table -= mean
    table /= spread
    table += _NOISE * np.random.default_rng(random.randint(2**31)).standard_normal(
        table.shape, np.float32
    )
    network = MLPClassifier(
        _WIDTHS,
        alpha=_PENALTY,
        batch_size=_BATCH_SIZE,
        learning_rate_init=_LEARNING_RATE,
        random_state=random,
    )
    epochs = []
    for _ in range(_EPOCHS):
        network.partial_fit(table, codes, classes=np.arange(codes.max() + 1))
        epochs.append([np.vstack(p) for p in zip(network.coefs_, network.intercepts_, strict=True)])
    # The mean of the later epochs is free of the noise of the last steps.
    layers = [np.mean(layer, axis=0).T for layer in zip(*epochs[_EPOCHS // 2 :], strict=True)]
    layers[0][:, :-1] /= spread
    layers[0][:, -1] -= layers[0][:, :-1] @ mean
    if len(layers[-1]) == 1:  # of two classes, scikit-learn scores only the second
        layers[-1] = np.vstack([np.zeros_like(layers[-1]), layers[-1]])
    return [(layer[:, :-1].copy(), layer[:, -1:].copy()) for layer in layers]


def probabilities(layers: Layers, maps: np.ndarray) -> np.ndarray:
    """Turn (input, row, column) into (class, row, column)."""
    inputs = maps.reshape(len(maps), -1)
    scores = np.empty((len(layers[-1][0]), inputs.shape[1]), np.float32)
    for part in gen_batches(inputs.shape[1], _CELLS_AT_A_TIME):
        values = inputs[:, part]
        for weights, biases in layers[:-1]:
            values = np.maximum(weights @ values + biases, 0)
        scores[:, part] = layers[-1][0] @ values + layers[-1][1]
    np.exp(np.maximum(scores - scores.max(axis=0), -60), out=scores)
    return (scores / scores.sum(axis=0)).reshape(-1, *maps.shape[1:])
