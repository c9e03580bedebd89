"""Compare DetrendedFluctuations with the MFDFA package, in value and in time.

python benchmarks/detrending.py
"""

import warnings

import numpy as np
from harness import PAPER_SHAPE, micrographs, ms, print_header, print_row, side_by_side
from MFDFA import MFDFA

from skfractal import DetrendedFluctuations, NoScalingWarning

Q = np.delete(np.arange(-5.0, 6), 5)  # the package has no q = 0


def compare(length, order, kind):
    rng = np.random.default_rng(0)
    signals = rng.standard_t(5, size=(10 if length > 10**5 else 100, length))
    signals = signals.cumsum(axis=1) if kind == "walk" else signals
    r = np.unique(np.geomspace(10, length // 8, 20).astype(int))
    ours = DetrendedFluctuations(Q, r, order, ndim=1)

    def theirs(signal):
        return np.polyfit(np.log(r), np.log(MFDFA(signal, r, order, Q)[1]), 1)[0]

    difference = np.abs(ours.fit_transform(signals[:1])[0] - theirs(signals[0])).max()
    times = side_by_side([lambda signal: ours.fit_transform([signal]), theirs], signals)
    job = f"{kind}, {length:,} points, order {order}"
    print_row(job, *map(ms, times), f"{times[1] / times[0]:.1f}×", f"{difference:.0e}")


if __name__ == "__main__":
    print_header("20 sizes, 10 q", "ms", "MFDFA, ms", "speed-up", "largest difference in h")
    compare(131_072, 1, "noise")
    compare(131_072, 1, "walk")
    compare(131_072, 2, "noise")
    compare(4_096, 1, "noise")
    compare(1_000_000, 1, "noise")

    warnings.simplefilter("ignore", NoScalingWarning)  # mosaics need not scale
    print_header("defaults", "ms")
    for shape in (PAPER_SHAPE, (256, 256)):
        images = [[image] for image in micrographs(4, shape)]
        (time,) = side_by_side([DetrendedFluctuations().fit_transform], images)
        print_row("×".join(map(str, shape)), ms(time))
