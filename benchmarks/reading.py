"""Time reading against bare decoders, on files that the script writes itself.

    python benchmarks/reading.py
    python benchmarks/reading.py DATA    # look for data bars in the real images instead

The decoder is the one that Python users call: ``np.asarray(Image.open(path))`` for PNG, JPEG and
BMP, and ``tifffile.imread`` on one thread for TIFF, with one more call to look up a palette.
``read_image`` keeps the colour, as they do. "Two steps" is how extractors read: the header
first, and later the pixels.
"""

import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
import tifffile
from harness import ms, print_header, print_row
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from skfractal.io import find_data_bar, read_image
from skfractal.io._read import decode, read_header

CASES = [  # the shape, and whether there is a data bar
    ((32, 32), False),
    ((256, 256), False),
    ((1024, 1280), False),
    ((1024, 1280), True),
    ((2048, 3072), True),
]
TARGET = 1.2
PALETTE = np.roll(np.arange(256, dtype=np.uint8), 1).repeat(3)


def micrograph(height, width, bar):
    """Return a simulated micrograph and its number of picture rows."""
    rng = np.random.default_rng(0)
    relief = ndimage.gaussian_filter(rng.normal(0, 250, (height, width)), 2)
    image = Image.fromarray((relief + rng.normal(128, 6, relief.shape)).clip(0, 254).astype("u1"))
    rows = height - height // 12 if bar else height
    if bar:
        draw, font = ImageDraw.Draw(image), ImageFont.load_default(height // 24)
        draw.rectangle([0, rows, width, height], fill=0)
        draw.text((width // 50, rows + height // 60), "15.0 kV   X 350   WD 11.1 mm", 254, font)
        draw.rectangle([0.75 * width, rows + height // 40, 0.9 * width, rows + height // 30], 254)
    return np.asarray(image), rows


def as_kind(grey, kind):
    if kind == "16-bit":
        return Image.fromarray(grey.astype(np.uint16) * 257)
    if kind == "RGB":
        return Image.fromarray(np.dstack([grey, grey, grey // 2]))
    image = Image.fromarray(grey + np.uint8(kind == "palette"))
    if kind == "palette":
        image.putpalette(PALETTE.tobytes())
    return image


def pillow(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("L") if image.mode == "P" else image)


def tiff(path, kind):
    samples = tifffile.imread(path, maxworkers=1)
    return PALETTE[::3].take(samples) if kind == "palette" else samples


ALL_KINDS = ["8-bit", "16-bit", "palette", "RGB"]
FORMATS = {  # Pillow's options for writing, and the kinds of pixel
    "PNG": ({"format": "PNG", "compress_level": 1}, ALL_KINDS),
    "JPEG": ({"format": "JPEG", "quality": 90}, ["8-bit", "RGB"]),
    "BMP": ({"format": "BMP"}, ["8-bit", "palette", "RGB"]),
    "TIFF": ({"format": "TIFF"}, ALL_KINDS),
    "TIFF LZW": ({"format": "TIFF", "compression": "tiff_lzw"}, ALL_KINDS),
}


def best_times(readers, path, seconds=0.1):
    """Take turns, so that a change in the machine's load falls on all readers alike."""
    times = []
    stop = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < stop:
        times.append([])
        for reader in readers:
            start = time.perf_counter()
            reader(path)
            times[-1].append(time.perf_counter() - start)
    return np.min(times, axis=0)


def in_two_steps(path):
    return decode(str(path), read_header(str(path)))


def main():
    print_header("format", "pixels", "size", "bar", "decoder, ms", "read_image", "two steps")
    ratios = defaultdict(list)
    ours = partial(read_image, channels=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "image")
        for (height, width), bar in CASES:
            grey, rows = micrograph(height, width, bar)
            for name, (options, kinds) in FORMATS.items():
                for kind in kinds:
                    as_kind(grey, kind).save(path, **options)
                    assert len(read_image(path)) == rows
                    decoder = partial(tiff, kind=kind) if "TIFF" in name else pillow
                    readers = [decoder, ours, in_two_steps]
                    theirs, *others = best_times(readers, path)
                    ratios[name].append(others[0] / theirs)
                    cells = (f"{time / theirs:.2f}×" for time in others)
                    print_row(
                        name, kind, f"{height}×{width}", "yes" if bar else "no", ms(theirs), *cells
                    )
    print_header("format", f"within {TARGET}×", "median", "worst")
    for name, found in ratios.items():
        within = f"{sum(ratio <= TARGET for ratio in found)} of {len(found)}"
        print_row(name, within, f"{np.median(found):.2f}×", f"{max(found):.2f}×")


def rows_kept(grey, format="PNG"):
    Image.fromarray(grey).save(file := BytesIO(), format, quality=95, compress_level=1)
    return len(read_image(file))


def data_bars(data):
    """Find each real bar by its pixels alone, after changes that nobody can see."""
    print_header("file", "rows", "no tags", "one level", "JPEG 95", "mirrored", "a row less, + 1")
    n_plain = n_cut = 0
    for path in sorted(Path(data).rglob("*")):
        if path.suffix not in (".png", ".jpg", ".tif", ".bmp", ".gif"):
            continue
        bar = find_data_bar(path, page=0)
        if path.parent.name not in ("instruments", "fatigue"):
            n_plain, n_cut = n_plain + 1, n_cut + bool(bar)
        elif bar and "16bits" not in path.name:
            grey = read_image(path, crop=None).round().astype(np.uint8)
            nudged = grey.copy()
            nudged[-20, 100] ^= 1
            found = rows_kept(grey), rows_kept(nudged), rows_kept(grey, "JPEG")
            print_row(
                path.name, bar.crop[1], *found, rows_kept(grey[:, ::-1]), rows_kept(grey[1:]) + 1
            )
    print(f"\n{n_cut} of {n_plain:,} files without a bar lost rows")


if __name__ == "__main__":
    data_bars(sys.argv[1]) if sys.argv[1:] else main()
