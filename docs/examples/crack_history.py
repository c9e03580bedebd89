"""
The history of a crack
======================

From a laboratory's fractographs and records to the number of cycles for which a broken part's crack
had been growing. Five simulated specimens are tested in the laboratory, and a sixth plays the part.
"""

# %%
import tempfile
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import tifffile

from skfractal.datasets import make_fatigue_specimens
from skfractal.fractography import CrackGrowthRegressor, growth_rate
from skfractal.plot import GrowthRateDisplay, HistoryDisplay, RateProfileDisplay

data = make_fatigue_specimens(n_specimens=6, n_images=24, random_state=0)
lab, part = data.specimen < 5, data.specimen == 5

# %%
# Calibration
# -----------
# Each specimen's record of cycles and lengths gives the growth rate where it was photographed. Each
# specimen is then predicted by a model that has not seen it.
rates = np.concatenate(
    [growth_rate(*data.records[k].T, at=data.length[data.specimen == k]) for k in range(5)]
)
model = CrackGrowthRegressor().fit(data.images[lab], rates, groups=data.specimen[lab])
print(f"Rates of an unseen specimen are typically within ×{model.error_factor_:.2f}")
GrowthRateDisplay.from_estimator(model)

# %%
# The broken part
# ---------------
# A real part has no record. This one's is drawn to compare with.
images, length, record = data.images[part], data.length[part], data.records[5]
history = model.history(images, length, coverage=0.9)
print(
    f"From {length[0]:g} to {length[-1]:g} mm the crack took {history.cycles[-1]:,.0f} cycles "
    f"(90%: {history.lower[-1]:,.0f} to {history.upper[-1]:,.0f})"
)
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
RateProfileDisplay.from_estimator(model, images, length, record=record, ax=left)
HistoryDisplay(history, coverage=0.9, record=record).plot(right)

# %%
# With files
# ----------
# Paths take the place of arrays. A saved model remembers the pixel size that the files stated, and
# refuses files of another.
with tempfile.TemporaryDirectory() as folder:
    files = np.array([Path(folder, f"image_{row:03}.tif") for row in range(len(data.images))])
    for file, image in zip(files, data.images, strict=True):
        tifffile.imwrite(file, image, imagej=True, resolution=(5, 5), metadata={"unit": "um"})

    model.fit(files[lab], rates, groups=data.specimen[lab])
    joblib.dump(model, Path(folder, "calibration.joblib"))

    saved = joblib.load(Path(folder, "calibration.joblib"))
    cycles = saved.history(files[part], length).cycles[-1]
    print(f"At {saved.pixel_size_[0] * 1e6:g} µm a pixel, the files give {cycles:,.0f} cycles")

plt.show()
