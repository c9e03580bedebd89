"""What the speed benchmarks share: one thread, cold timing, test images and tables."""

import argparse
import time
from functools import cache
from pathlib import Path
from statistics import median
from uuid import uuid4

import numpy as np
import tifffile
from PIL import Image
from threadpoolctl import threadpool_limits

import skfractal
from skfractal._runtime.cache import CACHE
from skfractal.datasets import make_fatigue_specimens

PAPER_SHAPE = (1200, 1600)

threadpool_limits(1)


def seconds(function, *arguments, clear=skfractal.clear_cache):
    """Time one call, from an empty cache."""
    clear()
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def _clear_memory():
    """Empty this process's cache alone. Telling workers too would slow a short call after it."""
    CACHE.follow(CACHE.settings._replace(generation=uuid4().hex))


def side_by_side(functions, inputs, turns=3):
    """Return each function's median time, over one call an input, taking a few turns each."""
    times = [[] for _ in functions]
    for function in functions:
        function(inputs[0])  # compiles
    for turn in range(turns):
        for function, found in zip(functions, times, strict=True):
            values = inputs[1 + turn :: turns]
            found += [seconds(function, value, clear=_clear_memory) for value in values]
    return [median(found) for found in times]


@cache
def _real_tiles(folder):
    return [
        np.asarray(Image.open(path).convert("L")) for path in sorted(Path(folder).glob("*.png"))
    ]


def micrographs(n, shape, data=None, seed=0):
    """Yield distinct uint8 images: mosaics of the real ones in ``data/steel``, or simulated."""
    rng = np.random.default_rng(seed)
    if data is None:
        tiles = make_fatigue_specimens(2, 12, (384, 384), random_state=seed).images
    else:
        tiles = _real_tiles(Path(data) / "steel")
    counts = [side // 384 + 2 for side in shape]
    for _ in range(n):
        top, left = rng.integers(384, size=2)
        mosaic = np.block(
            [[tiles[i] for i in row] for row in rng.integers(len(tiles), size=counts)]
        )
        yield mosaic[top : top + shape[0], left : left + shape[1]].copy()


def write_files(images, folder, suffix=".png"):
    """Save the images, and return their paths."""
    paths = []
    for index, image in enumerate(images):
        paths.append(str(Path(folder) / f"{index:05}{suffix}"))
        if suffix == ".tif":
            tifffile.imwrite(paths[-1], image)
        else:
            Image.fromarray(image).save(paths[-1])
    return paths


def print_header(*titles):
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def ms(time_in_seconds):
    """Write a time in milliseconds, to three figures."""
    return np.format_float_positional(time_in_seconds * 1e3, 3, fractional=False, trim="-")


def run_sections(description, *sections):
    """Run the functions that the command line names, or all, each with the folder of data."""
    known = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(known)}; by default all")
    parser.add_argument("--data", help="the folder of real images; without it they are simulated")
    arguments = parser.parse_args()
    for name in arguments.sections or known:
        print(f"\n{known[name].__doc__}")
        known[name](arguments.data)
