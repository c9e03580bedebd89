"""
What a model goes by
====================

Two classes of simulated surface differ only in how many pits they have. The importances should say
so, and the contribution map should point at a lone pit.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter

from skfractal import FractalClassifier, plot
from skfractal.datasets import make_fbm_surface


def surface(n_pits, seed):
    pits = np.zeros((160, 160))
    pits[tuple(np.random.default_rng(seed).integers(12, 148, (2, n_pits)))] = 1
    heights = make_fbm_surface(pits.shape, hurst=0.3, random_state=seed)
    return heights / np.diff(heights).std() - 120 * gaussian_filter(pits, 1.5)


images = [surface(n_pits, seed) for seed, n_pits in enumerate([0, 12] * 20)]
model = FractalClassifier().fit(images, ["clean", "pitted"] * 20)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.6), layout="constrained")
plot.ImportanceDisplay.from_estimator(model, images, ax=left)
plot.ContributionMapDisplay.from_estimator(model, surface(1, seed=99), target="pitted", ax=right)
figure.savefig("explanations.png", dpi=80)
