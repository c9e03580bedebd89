import subprocess
import sys
import warnings

import numpy as np
from skimage import data

import skfractal as sf
from skfractal._runtime.jit import Kernel


def use_the_models(dtype):
    def typed(image):
        return (image / 255 if dtype == "float32" else image).astype(dtype)

    for image in map(typed, (data.brick(), data.astronaut())):
        tiles = [image[top : top + 100, :120] for top in range(0, 400, 50)]
        sf.FractalClassifier().fit(tiles, [0, 1] * 4).predict([tiles[0][:, ::-1]])
        sf.FractalRegressor().fit(tiles, range(8)).predict([tiles[0][:, ::-1]])
        sf.MultifractalFluctuations().fit_transform(tiles)
        sf.FractalAnomalyDetector().fit(tiles).predict([tiles[0][:, ::-1]])
        sf.fractal_dimension(image)
    labels = np.tri(*tiles[0].shape[:2], dtype=int)
    sf.FractalSegmenter().fit(tiles[:1], [labels]).predict(tiles[1:2])


def test_after_warming_up_no_model_waits_for_a_kernel():
    assert subprocess.check_output([sys.executable, __file__], text=True) == ""


if __name__ == "__main__":
    with warnings.catch_warnings(action="error"):
        sf.warm_up(["uint8", "float32"])
    load = Kernel._load_or_compile
    Kernel._load_or_compile = lambda self, types: print(self.__name__, types) or load(self, types)
    warnings.simplefilter("ignore")
    use_the_models("uint8")
    use_the_models("float32")
