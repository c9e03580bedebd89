"""
Defects, from good parts alone
==============================

The detector sees 36 tiles of a photograph of grass that installs with scikit-image. It then
inspects tiles from another part of it, three of which have been given a simulated defect.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from skimage import data, draw, filters, util

from skfractal import FractalAnomalyDetector
from skfractal.plot import AnomalyMapDisplay

grass = data.grass()
good = util.view_as_windows(grass[:384], (128, 128), step=(85, 48)).reshape(-1, 128, 128)
plain, scratched, patched, smeared = np.hsplit(grass[384:].copy(), 4)
scratched[draw.line(30, 20, 60, 100)] = 255
patched[70:106, 20:56] = data.brick()[:36, :36]
disc = draw.disk((45, 85), 16)
smeared[disc] = filters.gaussian(smeared, 2, preserve_range=True)[disc]

detector = FractalAnomalyDetector().fit(good)

# %%
# The outline is where the map passes the threshold, which one good image in twenty should do.
tiles = {"Good": plain, "A scratch": scratched, "A patch": patched, "A smear": smeared}
figure, axes = plt.subplots(1, 4, figsize=(15, 3.2), layout="constrained")
for ax, (name, tile) in zip(axes, tiles.items(), strict=True):
    AnomalyMapDisplay.from_estimator(detector, tile, ax=ax)
    ax.set_title(f"{name}: {'flagged' if detector.predict([tile])[0] < 0 else 'passed'}")
plt.show()
