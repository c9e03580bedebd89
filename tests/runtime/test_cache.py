import os
import pickle
import random
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from extractors import EXTRACTORS
from numpy.testing import assert_array_equal
from samples import noise_images, saved
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_union

import skfractal as sf
from skfractal._images import files
from skfractal._images.measuring import Chunk, Measurement
from skfractal._kernels import normalization
from skfractal._runtime import cache
from skfractal._runtime.cache import CACHE, Cache, Settings, Shelf
from skfractal.features._base import FeatureExtractor

pytestmark = pytest.mark.usefixtures("cold_cache")

STACK = noise_images(15)
LARGE = noise_images(6, (300, 300))


@pytest.fixture
def calls(monkeypatch):
    """How often each piece of pixel work is done."""
    counter = Counter()

    def count(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, **k: counter.update([name]) or real(*a, **k))

    def counted_pieces(chunk, scan, alike):
        function = scan.function
        if function not in wrapped:
            wrapped[function] = lambda stack, *settings: (
                counter.update({function: len(stack.pixels)}) or function(stack, *settings)
            )
        is_shared = function.__name__ != "_scan_shapes"  # each extractor has its rule for shapes
        return pieces(
            chunk, scan._replace(function=wrapped[function]) if is_shared else scan, alike
        )

    pieces, wrapped = Chunk._pieces, {}
    monkeypatch.setattr(Chunk, "_pieces", counted_pieces)
    count(files, "decode")
    count(normalization, "_normalize")
    return counter


def everything():
    return make_union(*(extractor(preprocess=sf.ImageNormalizer()) for extractor in EXTRACTORS))


def test_a_search_over_a_union_reads_normalises_and_scans_each_image_once(calls, tmp_path):
    union = make_union(
        sf.BoxCountingFeatures(preprocess=sf.ImageNormalizer()),
        sf.MultifractalFluctuations(preprocess=sf.ImageNormalizer()),
        sf.GeneralizedDimensions(preprocess=sf.ImageNormalizer()),
    )
    grid = {
        "features__boxcountingfeatures__pj": [1, 2],
        "features__multifractalfluctuations__q": [0, 3],
    }
    pipeline = sf.make_fractal_pipeline("fluctuation").set_params(features=union)
    GridSearchCV(pipeline, grid, cv=3).fit(saved(LARGE, tmp_path), np.arange(6))
    assert len(calls) >= 4  # decoding, normalising, and the scans of boxes and of masses
    assert set(calls.values()) == {6}


def test_fit_transform_reads_once_even_with_the_cache_off(calls, tmp_path):
    sf.set_cache_size(0)
    sf.GeneralizedDimensions().fit_transform(saved(LARGE, tmp_path))
    assert calls["decode"] == 6
    assert set(calls.values()) == {6}
    assert CACHE.n_bytes == 0


def test_results_are_the_same_with_the_cache_cold_warm_full_or_off(tmp_path):
    X = [*saved(STACK[:6], tmp_path), *STACK[6:] / 255]
    cold = everything().fit_transform(X)
    for size in (2**30, 100_000, 5000, 0):
        sf.set_cache_size(size)
        assert_array_equal(everything().fit_transform(X), cold)
        assert CACHE.n_bytes <= size


def test_threads_can_share_a_cache_that_is_too_small():
    expected = everything().fit_transform(STACK)
    sf.set_cache_size(150_000)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: everything().fit_transform(STACK), range(8)):
            assert_array_equal(found, expected)
    assert 0 < CACHE.n_bytes <= 150_000


def uncached(extractor, X):
    sf.clear_cache()
    return extractor.fit_transform(X)


def test_an_array_or_its_mask_edited_in_place_is_measured_again():
    extractor, image = sf.GeneralizedDimensions(), np.ma.masked_less(STACK[0], 9)
    for edit in (255, np.ma.masked):
        before = extractor.fit_transform([image])
        image[17, 23] = edit
        after = extractor.transform([image])
        assert not np.array_equal(after, before)
        assert_array_equal(after, uncached(extractor, [image]))


def test_the_same_bytes_in_another_shape_or_dtype_are_another_image():
    image = STACK[0]
    X = [image, image.reshape(48, 40), image.view(np.int8)]
    rows = sf.BoxCountingFeatures().fit_transform(X)
    assert len(np.unique(rows, axis=0)) == 3


@pytest.mark.parametrize("stamps", ["coarse", "trusted"])
def test_an_overwritten_file_of_the_same_size_and_date_is_read_again(stamps, tmp_path, monkeypatch):
    extractor, (path,) = sf.GeneralizedDimensions(), saved(STACK[:1], tmp_path, ".bmp")
    first, dates = files.file_stamp(str(path)), path.stat()
    if stamps == "coarse":  # a file system whose clock has not moved
        monkeypatch.setattr(files, "file_stamp", lambda _: first)
        monkeypatch.setattr(files.time, "time_ns", lambda: first.changed)
    else:
        monkeypatch.setattr(files, "_SETTLING_NS", -(10**12))
    extractor.fit_transform([path])
    saved(STACK[1:2], tmp_path, ".bmp")
    os.utime(path, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    while stamps == "trusted" and files.file_stamp(str(path)) == first:
        os.utime(path, ns=(dates.st_atime_ns, dates.st_mtime_ns + (os.name == "nt") * 100))
    assert_array_equal(extractor.transform([path]), extractor.transform(STACK[1:2]))


@pytest.mark.parametrize(
    "change",
    [{"preprocess__window": 9}, {"preprocess": None}, {"pj": 2}, {"edges": "keep"}, {"crop": 5}],
)
def test_a_changed_setting_is_never_answered_from_before(change, tmp_path):
    extractor, paths = (
        sf.BoxCountingFeatures([3, 7], preprocess=sf.ImageNormalizer()),
        saved(STACK, tmp_path),
    )
    before = extractor.fit_transform(paths)
    after = extractor.set_params(**change).fit_transform(paths)
    assert not np.array_equal(after, before)
    assert_array_equal(after, uncached(extractor, paths))


def test_a_sidecar_that_changes_is_read_again(tmp_path):
    (path,) = saved(LARGE[:1], tmp_path, ".tif")
    extractor = sf.Lacunarity()
    extractor.fit_transform([path])
    path.with_suffix(".txt").write_text("$CM_FULL_SIZE 300 260\n")
    assert_array_equal(extractor.transform([path]), extractor.transform(LARGE[:1, :260]))


def test_a_function_whose_state_changed_is_never_answered_from_before():
    gamma = [1.0]
    extractor = sf.GeneralizedDimensions(preprocess=lambda image: image ** gamma[0])
    extractor.fit_transform(STACK)
    gamma[0] = 2.0
    assert_array_equal(extractor.transform(STACK), uncached(sf.GeneralizedDimensions(), STACK**2.0))


def test_what_one_fit_learnt_does_not_reach_another():
    heights = list((STACK[:2] - 100.0) * [[[1]], [[10]]])
    sf.BoxCountingFeatures().fit_transform(heights)
    alone = sf.BoxCountingFeatures().fit_transform(heights[:1])
    assert_array_equal(alone, uncached(sf.BoxCountingFeatures(), heights[:1]))


def test_neither_outputs_nor_pickles_hold_the_cache():
    extractor = sf.GeneralizedDimensions(q=2)
    extractor.fit_transform(STACK)[:] = 0
    assert extractor.transform(STACK).all()
    assert len(pickle.dumps(extractor)) < 1000


def test_a_crop_does_not_keep_the_whole_file_in_memory(tmp_path):
    paths = saved(noise_images(4, (2000, 500)), tmp_path, ".bmp")
    extractor = sf.Lacunarity(r=2, crop=1800)
    extractor.fit_transform(paths)
    sf.clear_cache()
    tracemalloc.start()
    extractor.fit_transform(paths)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 4 * 200 * 500 < held < 1.5 * CACHE.n_bytes


class Scaled(FeatureExtractor):
    """The least that an extractor can be."""

    def __init__(self, gain=None):
        self.gain = gain

    def _settle(self, survey):
        self._hidden_gain = self.gain

    def _feature_names(self):
        return ["mean"]

    def _measurement(self):
        return Measurement(scaled_means, (self._hidden_gain,))


def scaled_means(stack, gain):
    return gain * stack.pixels.mean(axis=(1, 2))[:, np.newaxis]


def test_a_new_extractor_gets_no_stale_row_from_a_private_attribute():
    assert_array_equal(Scaled(2).fit_transform(STACK), 2 * Scaled(1).fit_transform(STACK))


@pytest.mark.parametrize("setting", [np.ones(1), [1], object()])
def test_a_setting_that_could_change_unseen_is_refused(setting):
    with pytest.raises(TypeError, match=r"frozen|unhashable"):
        Scaled(setting).fit_transform(STACK)


def test_a_function_defined_again_is_another_measurement():
    first, second = (Measurement(lambda batch: batch) for _ in range(2))
    assert first.key() != second.key()


def misses_in_last_scan(memory, shelves, n_items):
    for _ in range(5):
        missed = Counter()
        for key in range(n_items):
            for shelf, size in shelves.items():
                value = np.empty(size, np.uint8)
                missed[shelf] += memory.fetch(shelf, key, value.view).base is value
    return missed


def test_a_collection_larger_than_the_cache_still_mostly_hits():
    missed = misses_in_last_scan(
        Cache(Settings(10**7, None)), {Shelf.MEASUREMENTS: 10**5}, n_items=120
    )
    assert 20 <= missed[Shelf.MEASUREMENTS] < 60


def test_pixels_do_not_push_measurements_out():
    shelves = {Shelf.PIXELS: 10**6, Shelf.MEASUREMENTS: 10**4}
    assert (
        misses_in_last_scan(Cache(Settings(10**7, None)), shelves, n_items=200)[Shelf.MEASUREMENTS]
        == 0
    )


@pytest.mark.parametrize("method", ["transform", "fit_transform"])
def test_requests_to_a_service_do_not_fill_the_cache(method, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_WITHOUT_A_FIT", 100_000)
    extractor = sf.Lacunarity().fit(STACK)
    for path in saved(noise_images(40, (100, 100)), tmp_path):
        getattr(extractor, method)([path.read_bytes()])
        assert CACHE.n_bytes < 140_000
    assert CACHE.n_bytes > 70_000


def test_held_out_images_and_repeated_calls_stay_cached_however_large(calls, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_WITHOUT_A_FIT", 1000)
    paths = saved(LARGE, tmp_path)
    union = make_union(sf.Lacunarity(), sf.GeneralizedDimensions()).fit(paths[:3])
    for _ in range(4):
        union.transform(paths[3:])
    union.fit(paths[3:])
    for part in (slice(1), slice(1, 2), slice(2, 3), slice(None)):
        union.transform(paths[part])
    assert calls["decode"] == 6


def test_evicting_leaves_the_global_random_numbers_alone():
    sf.set_cache_size(5000)
    state = random.getstate()
    sf.Lacunarity().fit_transform(STACK)
    assert random.getstate() == state


@pytest.mark.parametrize("n_bytes", [-1, "1GB", None])
def test_a_bad_size_is_refused(n_bytes):
    with pytest.raises(ValueError, match="n_bytes"):
        sf.set_cache_size(n_bytes)
