"""FractalAnomalyDetector beside PatchCore, on the four inspection tasks.

Usage: python benchmarks/anomalies.py DATA [--store FOLDER] [--trust]

PatchCore takes about four minutes, and is kept in the store. On each task it is given the best
AUROC and the best share of peaks among its ten variants, chosen on the test images. Its time is
that of the variants at the images' own size. With --trust, false alarms, defective training images
and unseen changes are measured too, which takes about two minutes.
"""

import argparse
import io
import json
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image
from scipy import ndimage
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from skfractal import FractalAnomalyDetector, clear_cache

TASKS = ("commutator", "fabric_a", "fabric_b", "solar_cell")
NEAR = 16  # pixels from the mask
N_DRAWS = 20


class Task(NamedTuple):
    train: list
    test: list
    defective: np.ndarray
    masks: dict
    """By place in ``test``."""


def load(data, name):
    folder = Path(data, "inspection", name)
    table = pd.read_csv(folder / "manifest.csv")
    test = table[table.split == "test"].reset_index()

    def read(file):
        return np.array(Image.open(folder / file))

    return Task(
        [read(file) for file in table.file[table.split == "train"]],
        [read(file) for file in test.file],
        test.defective.to_numpy(bool),
        {place: read(file) > 0 for place, file in test["mask"].dropna().items()},
    )


def judge(task, scores, peaks):
    """Return the AUROC, and the share of masks with the map's peak near them."""
    hits = [
        ndimage.distance_transform_edt(~mask)[tuple(peaks[place])] <= NEAR
        for place, mask in task.masks.items()
    ]
    return roc_auc_score(task.defective, scores), np.mean(hits) if hits else np.nan


def patchcore(task, path):
    if path and path.exists():
        return json.loads(path.read_text())
    from patchcore import variants

    found = variants(task.train, task.test)
    if path:
        path.write_text(json.dumps(found))
    return found


def compare(task, variants):
    FractalAnomalyDetector().fit(task.train[:5])  # compiles
    clear_cache()
    start = time.process_time()
    detector = FractalAnomalyDetector().fit(task.train)
    scores = -detector.score_samples(task.test)
    seconds = time.process_time() - start
    peaks = [np.unravel_index(one.argmax(), one.shape) for one in detector.anomaly_map(task.test)]
    flagged = scores > -detector.offset_
    rival = np.max([judge(task, one["scores"], one["peaks"]) for one in variants.values()], axis=0)
    return {
        **dict(zip(("AUROC", "peaks"), judge(task, scores, peaks), strict=True)),
        "found": flagged[task.defective].mean(),
        "false alarms": flagged[~task.defective].mean(),
        "seconds": seconds,
        **dict(zip(("PatchCore AUROC", "PatchCore peaks"), rival, strict=True)),
        "PatchCore seconds": variants["own size, greatest"]["seconds"],
    }


def as_jpeg(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=95)
    return file.getvalue()


def one_level(image):
    image = image.copy()
    image[0, 0] ^= 1
    return image


CHANGES = {
    "one level": one_level,
    "JPEG": as_jpeg,
    "last row less": lambda image: image[:-1],
    "first row less": lambda image: image[1:],
    "padded": lambda image: np.pad(image, 20),
    "float": lambda image: image / 255,
}


def trust(task):
    """Measure false alarms from 30 good images, three defective ones in training, and changes."""
    rng, found = np.random.default_rng(0), {}
    good = task.train + [task.test[place] for place in np.flatnonzero(~task.defective)]
    alarms = []
    for order in (rng.permutation(len(good)) for _ in range(N_DRAWS)):
        detector = FractalAnomalyDetector().fit([good[place] for place in order[:30]])
        alarms.extend(detector.predict([good[place] for place in order[30:70]]) == -1)
    found["false alarms from 30"] = np.mean(alarms)

    planted = rng.choice(np.flatnonzero(task.defective), 3, replace=False)
    rest = np.delete(np.arange(len(task.test)), planted)
    detector = FractalAnomalyDetector().fit(task.train)
    dirty = FractalAnomalyDetector().fit(task.train + [task.test[place] for place in planted])
    for name, fitted in {"clean": detector, "3 defective": dirty}.items():
        margins = fitted.decision_function(task.test)[rest]
        found[f"AUROC, {name}"] = roc_auc_score(task.defective[rest], -margins)
        found[f"found, {name}"] = np.mean(margins[task.defective[rest]] < 0)

    scores = detector.score_samples(task.test)
    for name, change in CHANGES.items():
        moves = abs(detector.score_samples(map(change, task.test)) / scores - 1)
        found[f"{name}, median move"], found[f"{name}, worst"] = np.median(moves), moves.max()
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--store", type=Path, help="a folder for PatchCore's results")
    parser.add_argument("--trust", action="store_true")
    options = parser.parse_args()
    threadpool_limits(1)
    if options.store:
        options.store.mkdir(parents=True, exist_ok=True)
    results = {}
    for name in TASKS:
        task = load(options.data, name)
        variants = patchcore(task, options.store and options.store / f"{name}.json")
        results[name] = compare(task, variants) | (trust(task) if options.trust else {})
    table = pd.DataFrame(results)
    table["mean"] = table.mean(axis=1)
    table.loc["times as fast"] = table.loc["PatchCore seconds"] / table.loc["seconds"]
    print(table.round(3).to_string())
