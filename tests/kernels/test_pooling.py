"""Pooling outside each window, against leaving its blocks out one by one."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skfractal import FractalFeatures
from skfractal._images.stacking import stack_of_one
from skfractal._kernels.texture.octaves import Level, n_blocks, new_surface
from skfractal._kernels.texture.pooling import QUANTILES, Outside, Pool

WINDOWS = Outside(np.array([-30, 0, 13, 50]), np.array([0, 22, 61]), (24, 19))


def share_inside(row, column, size, box, top, left):
    inside = np.zeros((200, 200))
    inside[max(top, 0) : max(top + 24, 0), left : left + 19] = 1
    y, x, side = (2 + 4 * row) * size, (2 + 4 * column) * size, 4 * size * box
    return inside[y : y + side, x : x + side].mean()


@pytest.mark.parametrize("size", [1, 2])
def test_sums_extremes_and_quantiles_outside_each_window(size):
    n_rows, n_columns = n_blocks(64 // size), n_blocks(80 // size)
    table = np.random.default_rng(size).normal(size=(1, n_rows, 2, n_columns)).round(1)  # with ties
    values, pool = table[0].transpose(0, 2, 1), Pool(WINDOWS, (n_rows, n_columns), size)

    level = Level(new_surface(1, 64 // size, 80 // size), False, size, 1)

    def add_table(sums, slots, wanted, *_):
        np.add.at(sums[0, ..., :n_columns], slots, (table * wanted[:n_columns])[0, : len(slots)])

    sums, greatest = (
        [pool.total(table), pool.sum(add_table, level, False, 2, side=1)],
        pool.max(table),
    )
    quantiles = pool.quantiles(np.where(table > 1, np.nan, table), []).reshape(2, 5, -1)
    for number, (top, left) in enumerate(product(WINDOWS.tops, WINDOWS.lefts)):
        for overhang in (0, 1):
            places = np.ndindex(n_rows - overhang, n_columns - overhang)
            terms = [
                values[at] * (1 - share_inside(*at, size, 1 + overhang, top, left)) for at in places
            ]
            assert_allclose(sums[overhang][:, number], np.sum(terms, axis=0), atol=1e-4)
        rows = np.abs((4 + 4 * np.arange(n_rows)) * size - top - 12) <= 12
        columns = np.abs((4 + 4 * np.arange(n_columns)) * size - left - 9.5) <= 9.5
        rest = values[~np.outer(rows, columns)]
        assert_allclose(greatest[:, number], rest.max(axis=0))
        expected = np.nanquantile(np.where(rest > 1, np.nan, rest), QUANTILES, axis=0)
        assert_allclose(quantiles[..., number], expected.T, atol=1e-6)


@pytest.mark.parametrize("masked", [False, True])
def test_rows_are_those_of_the_image_cut_short(masked):
    """A window over the bottom of an image leaves its top, apart from the blocks at the cut."""
    image = np.random.default_rng(0).integers(256, size=(256, 100, 3), dtype=np.uint8)
    image[132:, ::4] //= 4
    if masked:
        image = np.ma.array(image)
        image[20:40, 30:60] = np.ma.masked
    extractor = FractalFeatures(octaves=2, extended=True).fit([image])
    whole, top = extractor.transform([image, image[:128]])
    windows = Outside([-200, 126], [0], (200, 100))
    found = next(extractor.region_rows(stack_of_one(image, 2), windows))[:, 0]
    assert_allclose(found[0], whole, atol=1e-3)
    assert np.abs(found[1] - top).mean() < 0.05 * np.abs(whole - top).mean()
