import gc
import os
import signal
import threading

import joblib
import numpy as np
import pytest
import sklearn
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from samples import noise_images, saved, stays_on_one_thread
from sklearn.model_selection import GridSearchCV

import skfractal as sf
from skfractal._runtime.cache import CACHE
from skfractal._runtime.parallel import run_tasks

pytestmark = pytest.mark.usefixtures("cold_cache")

STACK = noise_images(12)


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(params=["threading", "loky", "multiprocessing", "dask"])
def backend(request):
    if request.param == "dask":
        request.getfixturevalue("client")
    return lambda: joblib.parallel_config(backend=request.param, n_jobs=2)


def test_extraction_equals_the_serial_one(backend, tmp_path):
    X = [*saved(STACK, tmp_path), STACK[0, :20], np.ma.masked_less(STACK[1], 20)]
    extractor = sf.GeneralizedDimensions(preprocess=sf.ImageNormalizer())
    with backend():
        found = extractor.fit_transform(X)
    sf.clear_cache()
    assert_array_equal(found, extractor.fit_transform(X))


def test_a_search_equals_the_serial_one(backend, tmp_path):
    paths, y = saved(STACK, tmp_path), np.arange(12)
    search = GridSearchCV(sf.make_fractal_pipeline("fluctuation"), {"features__q": [0, 2]}, cv=3)
    with backend():
        found = search.fit(paths, y).cv_results_["mean_test_score"]
    sf.clear_cache()
    assert_array_equal(found, search.fit(paths, y).cv_results_["mean_test_score"])


def test_arrays_that_joblib_sends_as_files_are_told_apart():
    def extract(X):
        rows = [
            sf.Lacunarity(preprocess=step).fit_transform(X) for step in (None, np.square, np.sqrt)
        ]
        return type(X[0]), rows

    X = [image.copy() for image in STACK[:3]]
    for _ in range(2):
        ((kind, found),) = joblib.Parallel(2, max_nbytes=100)([joblib.delayed(extract)(X)])
        assert kind is np.memmap
        assert_array_equal(found, extract(X)[1])
        X[0][:9] = 0


def test_an_error_names_its_image(backend, tmp_path):
    paths = saved([*STACK[:7], STACK[7] * 0, *STACK[8:]], tmp_path)
    with backend(), pytest.raises(ValueError, match=r"Image 7 \(.*image 7\.png\).*no mass"):
        sf.GeneralizedDimensions().fit_transform(paths)


def test_under_dask_only_the_workers_see_pixels(client, tmp_path):
    client.run(sf.clear_cache)
    images = noise_images(12, (200, 200))
    with joblib.parallel_config(backend="dask"):
        sf.Lacunarity().fit_transform(saved(images, tmp_path))
    held = client.run(lambda: sf._runtime.cache.CACHE.n_bytes)
    assert sum(held.values()) > images.nbytes
    assert CACHE.n_bytes < images[0].nbytes


def test_worker_processes_follow_the_cache_size():
    sf.set_cache_size(12_345)
    extractor = sf.BoxCountingFeatures(
        r=[1], output="counts", preprocess=lambda _: np.ones((1, sf._runtime.cache.CACHE.size))
    )
    with joblib.parallel_config(backend="loky", n_jobs=2):
        assert_array_equal(extractor.fit_transform(STACK), 12_345)


def test_n_jobs_uses_threads_but_not_inside_a_parallel_search(backend):
    assert stays_on_one_thread(None)
    assert not stays_on_one_thread(2)
    with backend():
        assert all(joblib.Parallel()(joblib.delayed(stays_on_one_thread)(2) for _ in range(2)))


def test_threads_are_given_only_a_few_tasks_ahead():
    tasks = iter(range(100))
    results = run_tasks(abs, tasks, 2)
    assert next(results) == 0
    assert next(tasks) < 10
    results.close()


def test_the_caches_controls_reach_a_clusters_workers(client):
    sf.set_cache_size(54_321)
    with joblib.parallel_config(backend="dask"):
        sf.Lacunarity().fit_transform(STACK)
    assert 54_321 in client.run(lambda: sf._runtime.cache.CACHE.size).values()


def test_scikit_learns_configuration_reaches_the_threads():
    seen = set()

    def note(image):
        seen.add(sklearn.get_config()["working_memory"])
        return image

    with sklearn.config_context(working_memory=77):
        sf.Lacunarity(preprocess=note, n_jobs=2).fit_transform(STACK)
    assert seen == {77}


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_verbose_shows_a_bar(n_jobs, capsys):
    sf.Lacunarity(n_jobs=n_jobs).fit_transform(STACK)
    assert not capsys.readouterr().err
    sf.Lacunarity(n_jobs=n_jobs, verbose=1).fit_transform(STACK)
    assert "12/12" in capsys.readouterr().err


@pytest.fixture
def ctrl_c_works():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.disable()  # Dask's collection callback would swallow an interrupt that landed in it
    yield
    gc.enable()
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("ctrl_c_works")
@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send itself Ctrl-C alone")
@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("extractor", [sf.GeneralizedDimensions, sf.BoxCountingFeatures])
def test_ctrl_c_in_a_kernel_is_a_keyboard_interrupt(extractor, n_jobs):
    sf.set_cache_size(0)
    image = noise_images(1, (1000, 1000))[0]
    fitted = extractor(n_jobs=n_jobs).fit([image])
    fitted.transform([image])
    for delay in (0.03, 0.04, 0.05):
        timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            fitted.transform([image] * 1000)
