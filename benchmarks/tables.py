"""Time selection against a statsmodels loop, and GroupRidgeCV against one plain ridge fit.

python benchmarks/tables.py
"""

from functools import partial
from timeit import timeit

import numpy as np
import statsmodels.api as sm
from harness import ms, print_header, print_row, side_by_side
from sklearn.linear_model import Ridge

import skfractal as sf


def problems(n_rows, n_columns, count):
    """Return tables whose columns share ten factors, with a y that depends on ten columns."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        X = rng.normal(size=(n_rows, 10)) @ rng.normal(size=(10, n_columns))
        X += rng.normal(size=X.shape)
        yield X, X[:, :10].sum(axis=1) + 3 * rng.normal(size=n_rows)


def statsmodels_selection(X, y, size=25):
    columns = list(range(X.shape[1]))
    while len(columns) > size:
        t = sm.OLS(y, sm.add_constant(X[:, columns])).fit().tvalues[1:]
        del columns[np.abs(t).argmin()]
    return columns


def median_time(fit, tables):
    """Time a fit to each table. Nothing is cached, and `clear_cache` would slow so short a fit."""
    return np.median([timeit(partial(fit, *table), number=1) for table in tables])


def selection():
    tables = list(problems(135, 93, 10))
    ours = sf.SequentialBackwardSelector(25)
    for table in tables:
        assert list(ours.fit(*table).get_support(indices=True)) == statsmodels_selection(*table)
    times = [median_time(fit, tables) for fit in (ours.fit, statsmodels_selection)]
    print_header("selection, 135×93", "ms", "statsmodels loop, ms", "speed-up")
    print_row("the same 25 columns", *map(ms, times), f"{times[1] / times[0]:.0f}×")


def ridge():
    tables = list(problems(5000, 400, 7))
    print_header("GroupRidgeCV, 5000×400", "ms", "Ridge, ms", "plain fits")
    for n_groups in (None, 3, 9, 20, 50, 200, 1000):
        groups = n_groups and np.arange(5000) % n_groups
        fits = [
            lambda table, groups=groups: sf.GroupRidgeCV().fit(*table, groups),
            lambda table: Ridge().fit(*table),
        ]
        times = side_by_side(fits, tables)
        print_row(f"{n_groups or 'no'} groups", *map(ms, times), f"{times[0] / times[1]:.1f}")


if __name__ == "__main__":
    selection()
    ridge()
