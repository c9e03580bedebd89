"""Measure what a service pays: compiling on a new install, one image a call, and memory.

python benchmarks/service.py [--data DATA_DIR] [warm_up one_a_call requests]
"""

import io
import os
import subprocess
import sys
import tempfile
import warnings

import numpy as np
import psutil
from harness import micrographs, print_header, print_row, run_sections, seconds
from PIL import Image

import skfractal as sf

WARM_UP = "import time, skfractal; skfractal.warm_up(); print(time.process_time())"


def classifier(side, data):
    images = list(micrographs(100, (side, side), data, seed=7))
    contrast = np.array([image.std() for image in images])
    return sf.FractalClassifier().fit(images, contrast > np.median(contrast))


def warm_up(data):
    """Importing and `warm_up()`, in seconds of CPU."""
    print_header("on a new install", "once compiled")
    with tempfile.TemporaryDirectory() as folder:
        command, environment = [sys.executable, "-c", WARM_UP], {"NUMBA_CACHE_DIR": folder}
        times = [subprocess.check_output(command, env=os.environ | environment) for _ in range(2)]
    print_row(*(f"{float(time):.1f}" for time in times))


def one_a_call(data):
    """`FractalClassifier.predict`, in µs an image."""
    print_header("side", "in a batch", "one a call", "ratio")
    for side, n in ((64, 1000), (256, 100)):
        predict, X = classifier(side, data).predict, list(micrographs(n, (side, side), data, 8))
        batch = min(seconds(predict, X) for _ in range(3))
        alone = min(seconds(list, map(predict, [[image] for image in X])) for _ in range(3))
        print_row(side, f"{batch / n * 1e6:.0f}", f"{alone / n * 1e6:.0f}", f"{alone / batch:.1f}")


def requests(data):
    """The growth of a process that classifies different 256×256 files, one a call, in MB."""
    print_header("requests", "growth")
    model, process = classifier(256, data), psutil.Process()
    sf.clear_cache()
    start = process.memory_info().rss
    for count, image in enumerate(micrographs(10_000, (256, 256), data, seed=9), start=1):
        Image.fromarray(image).save(body := io.BytesIO(), "BMP")
        model.predict([body.getvalue()])
        if count in (100, 1000, 10_000):
            print_row(count, f"{(process.memory_info().rss - start) / 1e6:.0f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", sf.UnfamiliarImageWarning)
    run_sections(__doc__, warm_up, requests, one_a_call)
