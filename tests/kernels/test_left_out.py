"""Pooling outside each window, against leaving its blocks out one by one."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skfractal import FractalFeatures
from skfractal._images.stacking import stack_of_one
from skfractal._kernels.octaves.left_out import LeftOut
from skfractal._kernels.octaves.surfaces import Level, new_surface
from skfractal._kernels.pooling import QUANTILES, make_pool, new_table

WINDOWS = LeftOut(np.array([-30, 0, 13, 50]), np.array([0, 22, 61]), (24, 19))


def share_inside(row, column, size, n_blocks, top, left):
    inside = np.zeros((200, 200))
    inside[max(top, 0) : max(top + 24, 0), left : left + 19] = 1
    y, x, side = (2 + 4 * row) * size, (2 + 4 * column) * size, 4 * size * n_blocks
    return inside[y : y + side, x : x + side].mean()


@pytest.mark.parametrize("size", [1, 2])
def test_sums_extremes_and_quantiles_outside_each_window(size):
    surface = new_surface(1, 64 // size, 80 // size)
    surface[..., : 80 // size] = 0
    level, rng = Level(surface, False), np.random.default_rng(size)
    table = new_table(level, 2)
    table[:] = rng.normal(size=table.shape).round(1)  # with ties
    values = table[0, ..., : level.n_columns].transpose(0, 2, 1)
    pool = make_pool(level, size, WINDOWS)
    sums, greatest = [pool.sum(table, overhang) for overhang in (0, 1)], pool.max(table)
    with_gaps = np.where(table > 1, np.nan, table)
    quantiles = pool.quantiles(with_gaps, QUANTILES)
    for number, (top, left) in enumerate(product(WINDOWS.tops, WINDOWS.lefts)):
        for overhang in (0, 1):
            places = np.ndindex(level.n_rows - overhang, level.n_columns - overhang)
            terms = [
                values[at] * (1 - share_inside(*at, size, 1 + overhang, top, left)) for at in places
            ]
            assert_allclose(sums[overhang][:, number], np.sum(terms, axis=0), atol=1e-4)
        rows = np.abs((4 + 4 * np.arange(level.n_rows)) * size - top - 12) <= 12
        columns = np.abs((4 + 4 * np.arange(level.n_columns)) * size - left - 9.5) <= 9.5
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
    batch = stack_of_one(image, 2)
    windows = LeftOut(np.array([-200, 126]), np.array([0]), (200, 100))
    found = np.hstack([family.rows_without(batch, windows) for family in extractor._families()])
    assert_allclose(found[0], whole, atol=1e-3)
    assert np.abs(found[1] - top).mean() < 0.05 * np.abs(whole - top).mean()
