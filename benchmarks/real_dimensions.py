"""Measure how steady fit_scaling is on real height maps and on the vessels of real retinas.

python benchmarks/real_dimensions.py DATA_DIR
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from harness import print_header, print_row
from skimage.morphology import skeletonize

import skfractal as sf
from skfractal.io import read_image


def greatest_change(fit, others):
    """Return the most that the dimension moves, and mark any change of verdict."""
    fits = [sf.fit_scaling(other) for other in others]
    change = max(abs(other.dimension - fit.dimension) for other in fits)
    return f"{change:.3f}" + " (verdict changes)" * any(f.verdict != fit.verdict for f in fits)


def turned(z):
    return z.T, z[::-1], z[:, ::-1]


def cut(z):
    return z[1:, 1:], z[2:], z[:-3], z[:, 4:], z[:, :-5]


def scans(data):
    maps = {path.stem: np.load(path)["heights"] for path in sorted(data.glob("scans/*.npz"))}
    maps["fault"] = np.load(data / "fault" / "corona_heights.npy")
    print_header(
        "scan", "verdict", "dimension", "range, pixels", "misfit", "by axis", "turned", "cut"
    )
    for name, heights in maps.items():
        z = np.ma.masked_invalid(heights)
        fit = sf.fit_scaling(z)
        by_axis = ", ".join(f"{one.dimension:.2f}" for one in fit.by_axis)
        print_row(
            name,
            fit.verdict + " (jumps)" * fit.has_jumps,
            f"{fit.dimension:.2f}",
            "{:.0f} to {:.0f}".format(*fit.scale_range),
            f"{fit.misfit:.0%}",
            by_axis + " (differ)" * fit.directions_differ,
            greatest_change(fit, turned(z)),
            greatest_change(fit, cut(z)),
        )


def retinas(data):
    images = [read_image(path) for path in sorted(data.glob("retina/*_manual[12].gif"))]
    masks = [image.reshape(*image.shape[:2], -1)[..., 0] for image in images]
    masks = [mask > (int(mask.min()) + int(mask.max())) / 2 for mask in masks]
    print_header("vessels", "dimensions", "scale", "observers differ by", "turned", "cut")
    for name, shapes in (("masks", masks), ("skeletons", [*map(skeletonize, masks)])):
        fits = [sf.fit_scaling(shape) for shape in shapes]
        dimensions = np.reshape([fit.dimension for fit in fits], (-1, 2))
        print_row(
            name,
            f"{dimensions.min():.2f} to {dimensions.max():.2f}",
            f"{sum(fit.is_scaling for fit in fits)} of {len(fits)}",
            f"{np.ptp(dimensions, axis=1).max():.3f} at most",
            *(max(map(greatest_change, fits, map(change, shapes))) for change in (turned, cut)),
        )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    warnings.simplefilter("ignore", sf.NoScalingWarning)
    scans(Path(sys.argv[1]))
    retinas(Path(sys.argv[1]))
