import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skfractal._kernels.texture.matrix_log import log_matrices


@given(st.integers(1, 40), st.integers(1, 14), st.integers(0, 2**32 - 1))
def test_logarithms_are_those_of_the_eigenvalues(count, size, seed):
    rng = np.random.default_rng(seed)
    vectors = np.linalg.qr(rng.normal(size=(count, size, size)))[0]
    values = np.exp(rng.normal(0, 3, (count, 1, size))).clip(0.03, 13)
    found = log_matrices((vectors * values @ vectors.swapaxes(1, 2)).T, 0.03, 13).T
    assert_allclose(found, vectors * np.log(values) @ vectors.swapaxes(1, 2), atol=5e-5)
