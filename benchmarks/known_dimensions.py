"""Measure fit_scaling on data whose dimension is known, and beside its peers.

python benchmarks/known_dimensions.py errors | coverage | shapes | impostors | speed [DATA_DIR]
"""

import sys
import tracemalloc
import warnings
from functools import reduce

import numpy as np
from harness import PAPER_SHAPE, micrographs, ms, print_header, print_row, side_by_side
from PIL import Image, ImageDraw
from scipy import ndimage

import skfractal as sf
from skfractal.datasets import make_fbm_surface

RNG = np.random.default_rng(1234)
MENGER_CELL = (np.indices((3, 3, 3)) == 1).sum(axis=0) < 2


def stein_surfaces(n, shape, hurst):
    return [make_fbm_surface(shape, hurst, random_state=RNG) for _ in range(n)]


def cholesky_fields(n, shape, hurst):
    """Exact Brownian profiles or surfaces, straight from their covariance."""
    points = np.indices(shape).reshape(len(shape), -1).T + 1.0
    from_origin = np.square(points).sum(axis=1) ** hurst
    between = sum(np.square(np.subtract.outer(x, x)) for x in points.T) ** hurst
    root = np.linalg.cholesky((np.add.outer(from_origin, from_origin) - between) / 2)
    return (RNG.normal(size=(n, len(points))) @ root.T).reshape(n, *shape)


def circulant_profiles(n, shape, hurst):
    """Exact Brownian profiles, by circulant embedding of their increments."""
    (length,), power = shape, 2 * hurst
    k = np.arange(length + 1.0)
    covariance = ((k + 1) ** power + np.abs(k - 1) ** power) / 2 - k**power
    gains = np.sqrt(np.fft.hfft(covariance)[: length + 1].clip(0))
    noise = np.fft.rfft(RNG.normal(size=(n, 2 * length)))
    return np.fft.irfft(noise * gains)[:, :length].cumsum(axis=1)


def noisy(z, share):
    return z + share * z.std() * RNG.normal(size=z.shape)


def eight_bit(z):
    return ((z - z.min()) / np.ptp(z) * 255).round().astype(np.uint8)


def bowed(z):
    bow = np.square(np.indices(z.shape) - len(z) / 2).sum(axis=0)
    return z + 3 * z.std() * bow / bow.std()


def errors(n=20):
    spoilers = {
        "clean": lambda z: z,
        "8 bits": eight_bit,
        "2.5% noise": lambda z: noisy(z, 0.025),
        "5% line offsets": lambda z: z + 0.05 * z.std() * RNG.normal(size=(len(z), 1)),
        "bow of 3× the relief": bowed,
        "blur of 2 pixels": lambda z: ndimage.gaussian_filter(z, 2),
    }
    print_header("3 − H", *spoilers, "mean error of cube counts")
    for hurst in (0.9, 0.8, 0.7, 0.5, 0.3, 0.1):
        surfaces, truth = stein_surfaces(n, (512, 512), hurst), 3 - hurst
        found = [[sf.fractal_dimension(spoil(z)) for z in surfaces] for spoil in spoilers.values()]
        cubes = sf.BoxCountingFeatures(output="dimension").fit_transform(
            [*map(eight_bit, surfaces)]
        )
        worst = (f"{error:.3f}" for error in np.abs(np.subtract(found, truth)).max(axis=1))
        print_row(f"{truth:.1f}", *worst, f"{cubes.mean() - truth:+.2f}")


def coverage(n=300):
    print_header("data", "generator", "clean", "2.5% noise", "10% noise", "least share that scales")
    for name, generate, shape in [
        ("circulant", circulant_profiles, (10_000,)),
        ("Cholesky", cholesky_fields, (1500,)),
        ("Stein", stein_surfaces, (200, 200)),
        ("Cholesky", cholesky_fields, (48, 64)),
    ]:
        rates, scaling = [], []
        for hurst in (0.2, 0.5, 0.8):
            samples, truth = generate(n, shape, hurst), len(shape) + 1 - hurst
            for share in (0, 0.025, 0.1):
                fits = [sf.fit_scaling(noisy(z, share)) for z in samples]
                low, high = np.transpose([fit.interval for fit in fits if fit.is_scaling])
                rates.append(f"{100 * np.mean((low <= truth) & (truth <= high)):.0f}")
                scaling.append(len(low) / n)
        least = (f"{100 * min(scaling[i::3]):.0f}" for i in range(3))
        cells = (", ".join(rates[i::3]) for i in range(3))
        print_row(" × ".join(map(str, shape)), name, *cells, ", ".join(least))


def snowflake(side, angle, **style):
    points = np.exp(2j * np.pi * np.array([0, 2, 1, 0]) / 3 + 1j * angle)
    bends = np.array([0, 1, 1 + np.exp(1j * np.pi / 3), 2]) / 3
    for _ in range(6):
        points = np.append(points[:-1, None] + np.outer(np.diff(points), bends), points[-1])
    pairs = [(side * (0.5 + 0.47 * p.real), side * (0.5 + 0.47 * p.imag)) for p in points]
    pen = ImageDraw.Draw(image := Image.new("1", (side, side)))
    (pen.line if style else pen.polygon)(pairs, fill=1, **style)
    return np.array(image)


def percolation_cluster():
    labels, _ = ndimage.label(RNG.random((512, 512)) < 0.5927)
    return labels == np.bincount(labels.ravel())[1:].argmax() + 1


def shapes(n=10):
    gasket = np.bitwise_and(*np.indices((256, 256))) == 0
    radii, koch = np.hypot(*np.ogrid[-256:256, -256:256]), np.log(4) / np.log(3)
    angles, sides = RNG.uniform(0, 360, n), RNG.integers(500, 1000, n).tolist()
    flakes = list(zip(sides, angles, strict=True))
    coasts = [z > np.median(z) for z in stein_surfaces(n, (512, 512), 0.5)]
    print_header("shape", "dimension", "mean error", "worst error")
    for name, truth, kind, examples in [
        (
            "gasket, turned",
            np.log2(3),
            "shape",
            [ndimage.rotate(gasket, a, order=0) for a in angles],
        ),
        ("disc", 2, "shape", [radii < side / 4 for side in sides]),
        ("circle", 1, "shape", [np.abs(radii - side / 4) < 0.5 for side in sides]),
        ("Koch curve, drawn 1 wide", koch, "shape", [snowflake(*f, width=1) for f in flakes]),
        ("Koch curve, drawn 3 wide", koch, "shape", [snowflake(*f, width=3) for f in flakes]),
        ("outline of a snowflake", koch, "outline", [snowflake(*f) for f in flakes]),
        ("percolation cluster", 91 / 48, "shape", [percolation_cluster() for _ in range(n)]),
        ("coast of a Brownian surface", 1.5, "outline", coasts),
    ]:
        wrong = np.array([sf.fractal_dimension(shape, kind=kind) for shape in examples]) - truth
        print_row(name, f"{truth:.3f}", f"{wrong.mean():+.2f}", f"{np.abs(wrong).max():.2f}")


def impostors(n=10):
    """Count how often what is no fractal is said to scale, with a fractional dimension."""
    t, (y, x) = np.arange(4096), np.indices((256, 256)) - 128.0

    def hills(least, most):
        z = ndimage.gaussian_filter(RNG.normal(size=x.shape), RNG.uniform(least, most))
        return z / z.std()

    def discs():
        centres = np.zeros((512, 512), bool)
        centres[tuple(RNG.integers(0, 512, (2, RNG.integers(20, 600))))] = True
        return ndimage.distance_transform_edt(~centres) < RNG.uniform(2, 14)

    def faintly_noisy(z):
        return noisy(1.0 * z, RNG.uniform(0.005, 0.1))

    print_header("data", f"called fractal, of {n}")
    for name, kind, make in [
        ("square waves", "heights", lambda: faintly_noisy(t // RNG.integers(4, 200) % 2)),
        ("sawtooth waves", "heights", lambda: faintly_noisy(t % RNG.integers(8, 400))),
        ("sines", "heights", lambda: faintly_noisy(np.sin(t / RNG.uniform(1, 60)))),
        ("terraces", "heights", lambda: faintly_noisy(np.floor(hills(10, 40)))),
        ("one step", "heights", lambda: faintly_noisy(x + RNG.normal() * y > 0)),
        ("grains of one size", "heights", lambda: faintly_noisy(hills(0.7, 10))),
        ("discs, as heights", "heights", lambda: faintly_noisy(discs())),
        ("discs", "shape", discs),
        ("outlines of discs", "outline", discs),
        ("blobs of one size", "shape", lambda: hills(2, 20) > 0),
        ("outlines of blobs", "outline", lambda: hills(2, 20) > 0),
    ]:
        fits = [sf.fit_scaling(make(), kind=kind) for _ in range(n)]
        print_row(name, sum(f.is_scaling and 0.1 < f.dimension % 1 < 0.9 for f in fits))


def speed(data=None):
    import antropy
    import cv2
    import pyfeats
    from FreeAeonFractal.FAImageFD import CFAImageFD

    cv2.setNumThreads(1)
    print_header("job", "skfractal, ms", "fastest peer", "peer, ms", "ratio")

    def compare(job, peers, inputs):
        ours, *times = side_by_side([sf.fractal_dimension, *peers.values()], inputs)
        time, name = min(zip(times, peers, strict=True))
        print_row(job, ms(ours), name, ms(time), f"{time / ours:.1f}×")

    for shape, n in ((PAPER_SHAPE, 10), ((64, 64), 100)):
        images, size = list(micrographs(n, shape, data)), "{} × {}".format(*shape)
        grey_peers = {
            "FreeAeon": lambda image: CFAImageFD(image, with_progress=False).get_dbc_fd(),
            "pyfeats": lambda image: pyfeats.fdta(image, np.ones(image.shape)),
        }
        compare(f"grey, {size}", grey_peers, images)
        peer = {"FreeAeon": lambda s: CFAImageFD(s.view("u1"), with_progress=False).get_bc_fd()}
        compare(f"shape, {size}", peer, [image > np.median(image) for image in images])
    profiles = list(circulant_profiles(16, (131_072,), 0.5).copy())
    compare("profile, 131,072", {"antropy": antropy.higuchi_fd}, profiles)

    sponge = reduce(np.kron, [MENGER_CELL] * 5).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    volume = np.pad(sponge, 13)
    print_header("512³ volume", "seconds", "extra memory, in its own bytes")
    for name, form, kind in (
        ("bool", volume, "shape"),
        ("uint8", volume * np.uint8(255), "outline"),
    ):
        (time,) = side_by_side([lambda v, k=kind: sf.fractal_dimension(v, kind=k)], [form] * 2, 1)
        tracemalloc.start()
        sf.fractal_dimension(form, kind=kind)
        print_row(
            f"{kind}, {name}", f"{time:.2f}", f"{tracemalloc.get_traced_memory()[1] / 2**27:.2f}"
        )
        tracemalloc.stop()


if __name__ == "__main__":
    warnings.simplefilter("ignore", sf.NoScalingWarning)
    parts = {part.__name__: part for part in (errors, coverage, shapes, impostors, speed)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](*sys.argv[2:])
