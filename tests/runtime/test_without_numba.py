"""With NUMBA_DISABLE_JIT=1, as debuggers and coverage tools set it, results are the same."""

import os
import pickle
import subprocess
import sys

import numpy as np
from numpy.testing import assert_allclose

import skfractal as sf


def measure_everything():
    walk = np.random.default_rng(0).normal(size=(24, 26)).cumsum(axis=0).cumsum(axis=1)
    image = (255 * (walk - walk.min()) / np.ptp(walk)).astype(np.uint8)
    extractors = [
        sf.BoxCountingFeatures(),
        sf.BoxCountingFeatures(method="binary", threshold=100),
        sf.GeneralizedDimensions(q=[-2, 2], r=[2, 3.5, 6], preprocess=sf.ImageNormalizer(5)),
        sf.Lacunarity(),
        sf.DetrendedFluctuations(q=2, r=[4, 8], ndim=2),
        sf.FractalFeatures(extended=True),
    ]
    X = [image, np.ma.array(image, mask=np.eye(24, 26))]
    rows = [extractor.fit_transform(X).ravel() for extractor in extractors]
    shape = image > 100
    others = [sf.fractal_dimension(image), sf.fractal_dimension(shape)]
    return np.concatenate([*rows, others, sf.GeneralizedDimensions(2).fit_transform([shape])[0]])


def test_results_are_the_same_without_compiling():
    command = [sys.executable, "-W", "error::RuntimeWarning", __file__]
    stored = subprocess.check_output(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    assert_allclose(pickle.loads(stored), measure_everything(), rtol=1e-3, atol=1e-3)


if __name__ == "__main__":
    pickle.dump(measure_everything(), sys.stdout.buffer)
