"""
A dimension, its range and its interval
=======================================

A simulated scan that scales beneath its noise, a photograph whose brightness does not scale, and a
coastline.
"""

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

from skfractal import NoScalingWarning, fit_scaling
from skfractal.datasets import make_fbm_surface
from skfractal.plot import ScalingDisplay

# The plot says so too, where data do not scale.
warnings.simplefilter("ignore", NoScalingWarning)

surface = make_fbm_surface((512, 512), hurst=0.8, random_state=0)
noise = np.random.default_rng(0).normal(size=surface.shape)
examples = {
    "A simulated scan": (surface + noise, {}),
    "Gravel": (data.gravel(), {}),
    "The coast of the simulated surface": (surface > np.median(surface), {"kind": "outline"}),
}

# %%
# The simulated surface has hills of every size, so its heights keep varying more with distance, and
# its coast winds at every scale. Pebbles have one size, past which the curve levels off. A slope
# through that curve would be no dimension.
figure, axes = plt.subplots(2, 3, figsize=(13, 7.5), layout="constrained")
for (name, (image, options)), (top, bottom) in zip(examples.items(), axes.T, strict=True):
    fit = fit_scaling(image, **options)
    print(
        f"{name}: {fit.verdict}, from {fit.scale_range[0]:.0f} to {fit.scale_range[1]:.0f} pixels"
    )
    top.imshow(image, cmap="gray")
    top.set(title=name, xticks=[], yticks=[])
    ScalingDisplay.from_fit(fit, ax=bottom)
plt.show()
