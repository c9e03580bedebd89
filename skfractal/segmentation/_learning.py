"""Train a segmenter on a sample of the labelled pixels. What it learns is plain arrays."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.neural_network import MLPClassifier
from sklearn.utils import gen_batches

from skfractal._raster import Raster
from skfractal.features._fractal import FractalFeatures
from skfractal.segmentation._cells import Arrays, CellInputs, Cells, CoarseMaps, Tile
from skfractal.segmentation._filters import CONTRAST, FINE_TEXTURE, GREY_LEVEL, TEXTURE

Layers = list[tuple[np.ndarray, np.ndarray]]
"""The weights, as (outputs, inputs), and the biases, as (outputs, 1), of each layer."""

_SAMPLE_SIZES = 8_000, 60_000
_DRAWS_PER_PIXEL = 4
_EVENNESS = 0.6
"""A class's share of the sample goes as this power of its pixels, so that rare ones are learnt."""

_RIDGE_PENALTY = 0.1
_N_COMPONENTS = 4
_COMPONENT_SPREAD = 0.3  # about that of a class's score

# The shares of cells that a linear model must get right, for its inputs to tell the classes apart.
_ENOUGH_BY_LEVELS, _ENOUGH_BY_TEXTURE = 0.88, 0.915
_CONTRAST_WEIGHT = 0.3  # of the logarithm of contrast, beside a grey level whose range is 1

_WIDTHS = 64, 32
_NOISE = 0.5
_EPOCHS = 6
_LEAST_SPREAD = 0.05  # inputs are logarithms and shares, and less than this is not worth enlarging
_CELLS_AT_A_TIME = 4096
_LEVELS = GREY_LEVEL + CONTRAST
_BLANKS = 0, 255, 0xFFFFFF


class Sample:
    """Pixels drawn from the training images, which are read again for each step of training.

    ``for_each`` calls a function on each image, and ``find`` returns the flat places of each
    class in one. ``counts`` has the labelled pixels of each (image, class).
    """

    def __init__(
        self,
        for_each: Callable[[Callable[[int, Raster], object]], Iterator],
        find: Callable[[int, Raster], Iterator[np.ndarray]],
        counts: np.ndarray,
        random: np.random.RandomState,
    ) -> None:
        self._for_each, self._random, self._counts = for_each, random, counts
        self._areas = counts.sum(axis=0)
        size = np.clip(_DRAWS_PER_PIXEL * self._areas.sum(), *_SAMPLE_SIZES)
        sizes = np.ceil(size * self._areas**_EVENNESS / np.sum(self._areas**_EVENNESS)).astype(int)
        draws = np.array([*map(random.multinomial, sizes, (counts / self._areas).T)]).T
        seed = random.randint(2**31)

        def draw(index: int, raster: Raster) -> np.ndarray:
            choose = np.random.default_rng([seed, index]).choice
            return np.concatenate([*map(choose, find(index, raster), draws[index])])

        self._places = list(for_each(draw))
        self._codes_by_image = [np.repeat(np.arange(len(sizes)), row) for row in draws]
        self._codes = np.concatenate(self._codes_by_image)  # the classes, numbered from 0

    def settle(self, how: CellInputs) -> CellInputs:
        """Fit the scorers of the windows, and decide whether exposure is to be kept."""

        def measure(index: int, raster: Raster) -> tuple[list, np.ndarray, np.ndarray]:
            image, windows = Cells(raster, how), []
            cells, codes = image.holding(self._places[index]), self._codes_by_image[index]
            for tile in image.tiles:
                if (inside := _within(tile, cells)).any():
                    classes = np.eye(len(self._areas), dtype=np.float32)[codes[inside]]
                    windows.append(
                        [_nearest(grid, cells[:, inside], classes) for grid in image.windows(tile)]
                    )
            middle, spread = exposure = image.exposure / image.white
            tone, contrast = gaussian_filter(image.levels(image.exposure), 1, axes=(1, 2))[
                :, *cells
            ]
            return windows, np.c_[middle + spread * tone, contrast + np.log(spread)], exposure

        windows, levels, exposures = zip(*self._for_each(measure), strict=True)
        tables = zip(*chain(*windows), strict=True)
        how = how._replace(scorers=[*map(_fit_scorer, tables, (each for *_, each in how.windows))])
        middle, spread = exposure = np.median(exposures, axis=0)
        table = (np.concatenate(levels) - [middle, np.log(spread)]) / [spread, 1]
        if self._share_told(table) < _ENOUGH_BY_LEVELS:
            return how
        texture = self.inputs(how, without_steps=True)[0][:, FINE_TEXTURE]
        if self._share_told(texture) > _ENOUGH_BY_TEXTURE:
            return how
        weights, centres = np.array([1, _CONTRAST_WEIGHT]), self._by_class(np.median, table)
        if self._share_told(table[:, :1]) >= _ENOUGH_BY_LEVELS:
            # Grey is enough. It is truest where contrast is low, away from the edges of regions.
            table[
                table[:, 1] > self._by_class(partial(np.quantile, q=0.2), table)[self._codes, 1]
            ] = np.nan
            weights[1], centres = 0, self._by_class(np.nanmedian, table)
        return how._replace(exposure={"exposure": exposure, "centres": centres, "weights": weights})

    def inputs(
        self, how: CellInputs, without_steps: bool = False
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the network's inputs at the pixels, and each image's appearance."""

        def measure(index: int, raster: Raster) -> tuple[np.ndarray, np.ndarray]:
            image, parts, order, patches = Cells(raster, how), [], [], []
            cells = image.holding(self._places[index])
            for tile, maps in image.inputs(without_steps=without_steps):
                order.append(np.flatnonzero(_within(tile, cells)))
                rows, columns = cells[:, order[-1]]
                parts.append(maps[:, rows - tile[0].start, columns - tile[1].start].T)
                patches.append(appearance(maps, how))
            return np.concatenate(parts)[np.concatenate(order).argsort()], np.concatenate(patches)

        tables, patches = zip(*self._for_each(measure), strict=True)
        return np.concatenate(tables), list(patches)

    def check_no_blank(self, table: np.ndarray, labels: Sequence[int]) -> None:
        """Refuse the blank around brush strokes, which is large and looks like all the classes."""
        code, shares = self._areas.argmax(), self._areas / self._areas.sum()
        is_large = len(labels) > 2 and labels[code] in _BLANKS and shares[code] > 0.9
        if is_large and self._recalls(table[:, _LEVELS + FINE_TEXTURE])[code] < 0.8:
            raise ValueError(
                f"Label {labels[code]} covers {shares[code]:.1%} of the label images and looks "
                "like the other classes. If it is the blank around brush strokes, set "
                f"unlabelled={labels[code]}; if it is a class, name it in class_names"
            )

    def train(self, table: np.ndarray, how: CellInputs, balanced: bool) -> Layers:
        """Fit the network, and set its odds so that each class gets its labelled area.

        Left alone it would shrink a rare class, which seldom is the most probable one.
        """
        # Where grey level tells the classes, a wide view only misleads in large regions.
        unused = slice(0) if how.exposure is None else slice(FINE_TEXTURE[-1] + 1, None)
        table[:, unused] = 0
        layers = _train_network(table, self._codes, *self._doubts(table, how), self._random)
        layers[0][0][:, unused] = 0
        drawn = np.bincount(self._codes)
        odds = 1 / drawn
        if not balanced:
            odds = stands_for = self._areas / drawn
            found = probabilities(layers, table.T).T
            for _ in range(30):
                given = np.bincount(
                    (found * odds).argmax(axis=1), stands_for[self._codes], len(odds)
                )
                odds = odds * np.clip((self._areas + 1) / (given + 1), 0.5, 2) ** 0.5
        layers[-1][1][:, 0] += np.log(odds)
        return layers

    def _doubts(self, table: np.ndarray, how: CellInputs) -> tuple[list[int], float]:
        """Return the inputs that mislead where one class fills an image, and how far they do."""
        if how.exposure is not None:
            trusted = _LEVELS if how.exposure["weights"].all() else GREY_LEVEL
            return [k for k in range(table.shape[1]) if k not in trusted], 0.5
        if np.count_nonzero(self._counts, axis=1).max() == 1:
            return _LEVELS, 1  # it tells nothing to compare a cell with an image of its own class
        return _LEVELS, np.interp(self._share_told(table[:, FINE_TEXTURE]), (0.7, 0.9), (0, 1))

    def _share_told(self, table: np.ndarray) -> float:
        """Return the mean recall of the two classes that these inputs tell apart worst."""
        return np.sort(self._recalls(table))[:2].mean()

    def _recalls(self, table: np.ndarray) -> np.ndarray:
        """Return the share of each class that linear discriminants with equal priors get right."""
        means = self._by_class(np.mean, table)
        covariance = np.cov((table - means[self._codes]).T) + 1e-4 * np.eye(table.shape[1])
        weights = np.linalg.solve(covariance, means.T)
        predicted = (table @ weights - np.diag(means @ weights) / 2).argmax(axis=1)
        return np.bincount(self._codes, predicted == self._codes) / np.bincount(self._codes)

    def _by_class(self, average: Callable[..., np.ndarray], table: np.ndarray) -> np.ndarray:
        return np.array([average(table[self._codes == k], axis=0) for k in range(len(self._areas))])


def probabilities(layers: Layers, maps: np.ndarray) -> np.ndarray:
    """Turn (input, ...) into (class, ...)."""
    inputs = maps.reshape(len(maps), -1)
    scores = np.empty((len(layers[-1][0]), inputs.shape[1]), np.float32)
    for part in gen_batches(inputs.shape[1], _CELLS_AT_A_TIME):
        values = inputs[:, part]
        for weights, biases in layers[:-1]:
            values = weights @ values
            np.maximum(np.add(values, biases, out=values), 0, out=values)
        scores[:, part] = layers[-1][0] @ values + layers[-1][1]
    np.exp(np.maximum(scores - scores.max(axis=0), -60), out=scores)
    return (scores / scores.sum(axis=0)).reshape(-1, *maps.shape[1:])


def appearance(maps: np.ndarray, how: CellInputs) -> np.ndarray:
    """Return the rows by which a tile's inputs are compared with those of the training images.

    They are the texture of 5 × 5 patches or, if exposure is kept, the levels of 10 × 10 cells.
    """
    spread = np.ix_(*(((np.arange(40) + 0.5) * side / 40).astype(int) for side in maps.shape[1:]))
    if how.exposure is not None:
        return maps[:, *spread][_LEVELS, ::4, ::4].reshape(-1, 100).T
    patches = maps[:, *spread][CONTRAST + TEXTURE].reshape(-1, 5, 8, 5, 8).mean(axis=(2, 4))
    return patches.reshape(-1, 25).T


def _within(tile: Tile, cells: np.ndarray) -> np.ndarray:
    first, stop = np.array([(part.start, part.stop) for part in tile]).T
    return ((first <= cells.T) & (stop > cells.T)).all(axis=1)


def _nearest(windows: CoarseMaps, cells: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the windows nearest to some cells: their features, then their cells of each class."""
    places = np.rint((cells.T - windows.origin) / windows.step).astype(np.intp)
    used, owners = np.unique(
        np.ravel_multi_index(tuple(places.T), windows.maps.shape[1:], "clip"), return_inverse=True
    )
    counts = [np.bincount(owners, column) for column in classes.T]
    return np.vstack(
        [windows.maps.reshape(len(windows.maps), -1)[:, used], counts], dtype=np.float32
    ).T


def _fit_scorer(parts: Sequence[np.ndarray], extractor: FractalFeatures) -> Arrays:
    """Learn to reduce the hundreds of columns of a window to a few scores.

    They are a ridge's for each class, the leading principal components, which show the kinds of
    texture within a class, and any grey levels, which would be lost among the other columns.
    """
    is_level = [column.scale is None for column in extractor.describe_columns()]
    table, counts = np.hsplit(np.concatenate(parts), [len(is_level)])
    shares = counts / counts.sum()
    weights = shares.sum(axis=1)
    mean = weights @ table
    table -= mean
    spread = np.sqrt(np.einsum("i,ij,ij->j", weights, table, table)) + 1e-3
    table /= spread
    furthest, moments = np.einsum("ij,ij->i", table, table).max(), table.T @ shares
    table *= np.sqrt(weights)[:, np.newaxis]
    variances, axes = np.linalg.eigh(table.T @ table)
    ridge = axes / (variances + _RIDGE_PENALTY) @ (axes.T @ moments)
    components = (axes * _COMPONENT_SPREAD / np.sqrt(np.maximum(variances, 1)))[:, -_N_COMPONENTS:]
    projection = np.hstack([ridge, components, np.eye(len(mean), dtype=np.float32)[:, is_level]])
    return {"mean": mean, "spread": spread, "furthest": furthest, "weights": projection}


def _train_network(
    table: np.ndarray,
    codes: np.ndarray,
    doubted: list[int],
    doubt: float,
    random: np.random.RandomState,
) -> Layers:
    """Fit to rows whose classes are numbered from 0.

    Noise on the standardised inputs keeps the network from leaning on a few of them. In the share
    ``doubt`` of the rows, the ``doubted`` inputs are taken from another row.
    """
    mean, spread = np.array(
        [(column.mean(), column.std() + _LEAST_SPREAD) for column in table.T], np.float32
    ).T
    generator, classes = np.random.default_rng(random.randint(2**31)), np.unique(codes)
    network = MLPClassifier(
        _WIDTHS, alpha=0.3, batch_size=256, learning_rate_init=2e-3, random_state=random
    )
    epochs = []
    for _ in range(_EPOCHS):
        for rows in np.array_split(
            generator.permutation(len(table)), len(table) // _CELLS_AT_A_TIME
        ):
            part = (table[rows] - mean) / spread
            part += _NOISE * generator.standard_normal(part.shape, np.float32)
            swapped = part[: round(doubt * len(rows))]
            swapped[:, doubted] = swapped[::-1, doubted]
            network.partial_fit(part, codes[rows], classes=classes)
        epochs.append([np.vstack(p) for p in zip(network.coefs_, network.intercepts_, strict=True)])
    # The mean of the later epochs is free of the noise of the last steps.
    layers = [np.mean(layer, axis=0).T for layer in zip(*epochs[_EPOCHS // 2 :], strict=True)]
    layers[0][:, :-1] /= spread
    layers[0][:, -1] -= layers[0][:, :-1] @ mean
    if len(layers[-1]) == 1:  # of two classes, scikit-learn scores only the second
        layers[-1] = np.vstack([np.zeros_like(layers[-1]), layers[-1]])
    return [(layer[:, :-1].copy(), layer[:, -1:].copy()) for layer in layers]
