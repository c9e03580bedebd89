"""Time box counts, masses and lacunarity beside other libraries.

python benchmarks/peers.py [SECTION ...] [--data DATA_DIR]

Every time is of ``fit_transform``, from an empty cache and on one thread.
"""

import tracemalloc
from functools import partial

import numpy as np
from harness import (
    PAPER_SHAPE,
    micrographs,
    ms,
    print_header,
    print_row,
    run_sections,
    side_by_side,
)
from scipy.ndimage import uniform_filter

import skfractal as sf

# Each job's extractor, its parameters, and whether it is given shapes.
JOBS = {
    "cube counts": ("BoxCountingFeatures", {}, False),
    "binary counts": ("BoxCountingFeatures", {"method": "binary", "output": "dimension"}, True),
    "D_q": ("GeneralizedDimensions", {}, False),
    "fluctuations": ("MultifractalFluctuations", {}, False),
    "spectrum": ("SingularitySpectrum", {}, False),
    "lacunarity": ("Lacunarity", {}, False),
}


def extractor(job, **parameters):
    name, own_parameters, _ = JOBS[job]
    return getattr(sf, name)(**own_parameters, **parameters)


def batches(job, n_batches, n_images, shape, data):
    """Return lists of different images, as shapes if the job takes those."""
    images = list(micrographs(n_batches * n_images, shape, data, seed=1))
    if JOBS[job][2]:
        images = [image >= np.median(image) for image in images]
    return [images[first::n_batches] for first in range(n_batches)]


def peers_for(job):
    """Return the other libraries' ways to do a job, given an image and our fitted extractor."""
    import cv2
    from FreeAeonFractal.FAImageFD import CFAImageFD
    from FreeAeonFractal.FAImageLAC import CFAImageLAC
    from FreeAeonFractal.FAImageMFS import CFAImageMFS

    cv2.setNumThreads(1)

    def counter(image, ours):
        found = CFAImageFD(image.view(np.uint8), with_progress=False)
        found.m_scales = list(ours.r_)
        return found

    def multifractal(image, ours):
        analysis = CFAImageMFS(image, q_list=ours.q_, with_progress=False, bg_threshold=0)
        fit = analysis.fit_tau_and_D1(
            analysis.get_mass_table(max_size=75, min_box=4, max_scales=67)
        )
        return analysis.alpha_falpha_from_tau(fit) if job == "spectrum" else fit

    def lacunarity(image, ours):
        sizes = {"min_size": ours.r_[0], "max_size": ours.r_[-1]}
        return CFAImageLAC(image, with_progress=False, **sizes).get_lacunarity()

    if job == "binary counts":
        return {
            "FreeAeon": lambda shape, ours: counter(shape, ours).get_bc_fd(),
            "porespy": lambda shape, ours: porespy_counts(shape, ours.r_),
        }
    if job == "cube counts":
        return {"FreeAeon": lambda image, ours: counter(image, ours).get_dbc_fd()}
    return {"FreeAeon": lacunarity if job == "lacunarity" else multifractal}


def porespy_counts(shape, r):
    import porespy

    porespy.settings.tqdm["disable"] = True
    return porespy.metrics.boxcount(shape, bins=np.array(r))


def compare(title, ours, others, inputs):
    our_time, *times = np.divide(side_by_side([ours, *others.values()], inputs), len(inputs[0]))
    time, name = min(zip(times, others, strict=True))
    print_row(title, ms(our_time), name, ms(time), f"{time / our_time:.1f}×")


def each(function, *arguments):
    return lambda images: [function(image, *arguments) for image in images]


def peers(data):
    """The same jobs in other libraries, which use sizes of their own for D_q."""
    print_header("job", "ms an image", "fastest peer", "its ms", "ratio")
    cases = [(job, PAPER_SHAPE, 1) for job in JOBS]
    cases += [(job, (256, 256), n) for job in ("binary counts", "lacunarity") for n in (16, 1)]
    for job, shape, n in cases:
        inputs = batches(job, 7 if shape == PAPER_SHAPE else 160 // n, n, shape, data)
        fitted = extractor(job).fit(inputs[0])
        others = {name: each(peer, fitted) for name, peer in peers_for(job).items()}
        title = f"{job}, {shape[0]}×{shape[1]}, {n} a call"
        compare(title, extractor(job).fit_transform, others, inputs)

    def two_filters(image):
        values = image.astype(np.float64)
        return uniform_filter(values, 129), uniform_filter(values * values, 129)

    inputs = batches("D_q", 7, 1, PAPER_SHAPE, data)
    compare("normalising", sf.ImageNormalizer().fit_transform, {"scipy": each(two_filters)}, inputs)


def volumes(data):
    """Box counts of simulated pores against porespy, and the memory that 512³ voxels take."""
    rng, r = np.random.default_rng(0), [2, 4, 8, 16, 32]
    inputs = [[uniform_filter(rng.random((128,) * 3, np.float32), 5) > 0.52] for _ in range(7)]
    print_header("job", "ms a volume", "peer", "its ms", "ratio")
    ours = extractor("binary counts", r=r, ndim=3).fit_transform
    compare("binary counts, 128³, 5 sizes", ours, {"porespy": each(porespy_counts, r)}, inputs)

    grey = rng.integers(1, 256, (512,) * 3, dtype=np.uint8)
    shape = np.tile(inputs[0][0], (4, 4, 4))
    print_header("job on 512³", "ms", "further memory, over the volume's own")
    cases = [(job, shape if JOBS[job][2] else grey) for job in ("cube counts", "binary counts")]
    for job, volume in [*cases, ("D_q", grey), ("D_q", shape), ("lacunarity", grey)]:
        measure = extractor(job, ndim=3).fit_transform
        tracemalloc.start()
        (time,) = side_by_side([measure], [[volume[:64, :64, :64]], [volume]], turns=1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print_row(f"{job}, {volume.dtype}", ms(time), f"{peak / volume.nbytes:.2f}")


def forms(data):
    """The time of masked and of RGB input, over that of grey uint8."""
    cases = [(PAPER_SHAPE, 1), ((64, 64), 200)]
    kinds = "masked", "RGB"
    print_header("job", *(f"{kind}, {h}×{w}" for (h, w), _ in cases for kind in kinds))
    extractors = {job: extractor(job) for job in JOBS}
    extractors["binary counts"].set_params(threshold=100, output="counts")
    extractors["detrended fluctuations"] = sf.DetrendedFluctuations(output="log_fluctuations")
    for job, ours in extractors.items():
        ratios = []
        for (height, width), n in cases:
            corners = np.hypot(*np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]) > 1.1
            inputs = [
                {
                    "grey": images,
                    "masked": [np.ma.array(image, mask=corners) for image in images],
                    "RGB": [np.dstack([image, image[::-1], image[:, ::-1]]) for image in images],
                }
                for images in batches("D_q", 4, n, (height, width), data)
            ]
            calls = [partial(in_form, ours, form) for form in ("grey", *kinds)]
            grey, *others = side_by_side(calls, inputs)
            ratios += [f"{other / grey:.1f}×" for other in others]
        print_row(job, *ratios)


def in_form(ours, form, inputs):
    return ours.fit_transform(inputs[form])


if __name__ == "__main__":
    run_sections(__doc__, peers, volumes, forms)
