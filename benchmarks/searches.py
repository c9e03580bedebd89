"""Time whole searches, cold: against one extraction, and on two processes against one.

python benchmarks/searches.py [DATA_DIR] [--images 45 135] [--jobs q pj ...]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import PAPER_SHAPE, micrographs, print_header, print_row, seconds, write_files
from joblib.externals.loky import get_reusable_executor
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score

import skfractal as sf

JOBS = {  # the pipeline, the grid if it is a search, and whether the images are files
    "q": ("fluctuation", {"features__q": np.linspace(0, 15, 15)}, True),
    "pj": ("multiparametric", {"features__pj": np.linspace(0.5, 5, 10)}, True),
    "q-arrays": ("fluctuation", {"features__q": np.linspace(0, 15, 15)}, False),
    "cross_val_score": ("fluctuation", None, True),
    "octaves": ("default", {"features__octaves": [2, 3, 4, 5]}, True),
}


def run(job, X, y, n_jobs):
    method, grid, _ = JOBS[job]
    pipeline = sf.make_fractal_pipeline(method)
    if grid is None:
        return cross_val_score(pipeline, X, y, cv=5, n_jobs=n_jobs)
    return GridSearchCV(pipeline, grid, cv=5, n_jobs=n_jobs).fit(X, y)


def compare(job, X, y, other_images):
    """Print the job's times. Its workers are started, and compile, on other images."""
    extractor = sf.make_fractal_pipeline(JOBS[job][0])["features"]
    run(job, other_images, y[:10], None)
    get_reusable_executor().shutdown()
    start = seconds(run, job, other_images, y[:10], 2) - seconds(run, job, other_images, y[:10], 2)
    extraction = seconds(clone(extractor).fit_transform, X)
    serial, parallel = np.min([[seconds(run, job, X, y, n) for n in (1, 2)] for _ in range(2)], 0)
    times = (f"{value:.2f}" for value in (extraction, serial, parallel, start))
    print_row(job, len(X), *times, f"{serial / extraction:.2f}", f"{parallel / serial:.2f}")


class CountingFluctuations(sf.MultifractalFluctuations):
    """Notes each file that any process decodes, in a log beside the files."""

    def _start(self, X, **options):
        from skfractal._images import files
        from skfractal.io._read import decode

        def logged(path, *arguments):
            with Path(path).with_name("log").open("a") as log:
                print(path, file=log)
            return decode(path, *arguments)

        files.decode = logged
        return super()._start(X, **options)


def count_decodes(paths, y):
    """More processes than cores gain no time, but show how the work would be shared."""
    print_header("processes", "decodes for each file, the refit included")
    model = sf.make_fractal_pipeline("fluctuation").set_params(features=CountingFluctuations())
    log = Path(paths[0]).with_name("log")
    for n_jobs in (2, 4, 16):
        seconds(GridSearchCV(model, JOBS["q"][1], cv=5, n_jobs=n_jobs).fit, paths, y)
        print_row(n_jobs, f"{len(log.read_text().splitlines()) / len(paths):.2f}")
        log.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?")
    parser.add_argument("--images", nargs="+", type=int, default=[45, 135])
    parser.add_argument("--jobs", nargs="+", default=[*JOBS, "decodes"])
    arguments = parser.parse_args()
    images = list(micrographs(max(arguments.images), PAPER_SHAPE, arguments.data, seed=3))
    other_images = list(micrographs(10, (400, 400), arguments.data, seed=4))
    y = np.array([image.std() for image in images])
    times = "one extraction, s", "serial, s", "`n_jobs=2`, s", "starting the workers, s"
    print_header("5 folds of", "images", *times, "serial / extraction", "parallel / serial")
    with tempfile.TemporaryDirectory() as folder:
        paths = write_files(images, folder)
        time.sleep(3)  # files that were only just written are hashed on every call
        for job in (job for job in arguments.jobs if job in JOBS):
            for n in arguments.images:
                compare(job, (paths if JOBS[job][2] else images)[:n], y[:n], other_images)
        if "decodes" in arguments.jobs:
            count_decodes(paths, y)


if __name__ == "__main__":
    main()
