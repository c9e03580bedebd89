import matplotlib
import pytest
from hypothesis import settings

import skfractal
from skfractal._runtime.cache import DEFAULT_SIZE

matplotlib.use("agg")

# Kernels compile on first use, so no example can be given a deadline.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--require-stored-models",
        action="store_true",
        help="fail, rather than skip, if a release stored no models on this scikit-learn",
    )
    parser.addoption("--require-recipes", action="store_true", help="also run docs/recipes.md")


@pytest.fixture
def cold_cache():
    """Start with an empty cache, and leave it at its usual size."""
    skfractal.clear_cache()
    yield
    skfractal.set_cache_size(DEFAULT_SIZE)
    skfractal.set_cache_folder(None)
