"""Store every public estimator, fitted, with its output, for all later releases to reproduce."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import sklearn

import skfractal as sf
from skfractal.datasets import make_fatigue_specimens
from skfractal.fractography import CrackGrowthRegressor

data = make_fatigue_specimens(3, 8, shape=(48, 48), random_state=0)
images, log_rate = data.images, np.log(data.rate)
new = images[::9, ::-1].copy()
calls = []

for transformer in [
    sf.ImageNormalizer(window=15),
    sf.BoxCountingFeatures(pj=2, preprocess=sf.ImageNormalizer()),
    sf.BoxCountingFeatures(method="binary", threshold=100, n_offsets=2, output="dimension"),
    sf.GeneralizedDimensions(),
    sf.MultifractalFluctuations(q=[2, 5]),
    sf.SingularitySpectrum(output="summary"),
    sf.Lacunarity(),
    sf.FractalFeatures(),
    sf.FractalFeatures(brightness=True, extended=True, directional=True),
    sf.DetrendedFluctuations(ndim=2),
]:
    transformer.fit(images)
    calls += [(transformer, "transform", [new]), (transformer, "get_feature_names_out", [])]

for method in ["default", "multiparametric", "multifractal", "fluctuation", "combined"]:
    calls.append((sf.make_fractal_pipeline(method).fit(images, log_rate), "predict", [new]))

regressor = CrackGrowthRegressor().fit(images, data.rate, data.specimen)
calls += [(regressor, name, [new]) for name in ("predict", "predict_interval", "flag_unfamiliar")]

colour = np.stack([images, images // 2, images[:, ::-1]], axis=-1)
pictures = [sf.Picture(image, pixel_size=1e-6, region=image > 9) for image in images[:3]]
volumes = images[:, :24, :24].reshape(1, 24, 24, 24)
for extractor, X in [
    (sf.FractalFeatures(), colour[:3]),
    (sf.Lacunarity(pixel_size=1.5e-6), pictures),
    (sf.GeneralizedDimensions(q=[0, 2]), new > 128),
    (sf.BoxCountingFeatures(method="binary", ndim=3), volumes > 128),
    (sf.BoxCountingFeatures(), new / 255),
]:
    calls.append((extractor.fit(X), "transform", [X]))

is_fast = np.where(log_rate > np.median(log_rate), "fast", "slow")
classifier = sf.FractalClassifier().fit(colour, is_fast, data.specimen)
calls += [(classifier, name, [colour[::9]]) for name in ("predict_proba", "flag_unfamiliar")]
two_outputs = sf.FractalRegressor().fit(images, np.c_[log_rate, data.length], data.specimen)
calls += [(two_outputs, name, [new]) for name in ("predict", "predict_interval")]
calls.append((sf.make_fractal_pipeline().fit(images, log_rate), "flag_unfamiliar", [new]))

mosaic = np.block([[images[0], images[7]], [images[8], images[15]]])
segmenter = sf.FractalSegmenter().fit([mosaic], [np.indices(mosaic.shape)[1] // 48])
calls.append((segmenter, "area_fractions", [[mosaic[::-1]]]))

calls += [(segmenter, name, [[mosaic]]) for name in ("predict_proba", "flag_unfamiliar")]

detector = sf.FractalAnomalyDetector().fit(images)
calls += [(detector, name, [new]) for name in ("decision_function", "anomaly_map")]
selector = sf.SequentialBackwardSelector().fit(
    table := sf.Lacunarity().fit_transform(images), is_fast
)
calls.append((selector, "transform", [table]))

stored = [(model, name, given, getattr(model, name)(*given)) for model, name, given in calls]
path = Path(__file__).with_name(f"{sf.__version__}-sklearn-{sklearn.__version__}.pickle.gz")
with gzip.open(path, "xb") as file:
    pickle.dump(stored, file, protocol=5)
