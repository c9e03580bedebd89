"""Store a grey and a colour segmenter, each with an image and some of its probabilities."""

import gzip
import pickle
from pathlib import Path

import numpy as np
from skimage import data

import skfractal

stored = []
for photograph in (data.camera(), data.astronaut()):
    image, new = photograph[100:200, 150:250], photograph[200:297, 200:305].copy()
    labels = np.where(np.eye(100) > 0, np.arange(100) // 34, -1)
    segmenter = skfractal.FractalSegmenter().fit([image], [labels])
    stored.append((segmenter, new, segmenter.predict_proba([new])[0, ::4, ::4].copy()))

with gzip.open(Path(__file__).with_name(f"{skfractal.__version__}.pkl.gz"), "xb") as file:
    pickle.dump(stored, file, protocol=4)
