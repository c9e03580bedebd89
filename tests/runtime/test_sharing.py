"""What processes share, and what happens when that goes wrong."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_array_equal
from samples import noise_images, saved
from sklearn.model_selection import GridSearchCV

import skfractal as sf
from skfractal._images import files, runner
from skfractal._runtime import shared_file
from skfractal._runtime.cache import MEMORY, PROCESS, open_measurements
from skfractal._runtime.shared_file import SharedFile

pytestmark = [
    pytest.mark.usefixtures("cold_cache"),
    pytest.mark.skipif(sys.platform != "linux", reason="workers share through /proc"),
]

STACK = noise_images(12, (200, 200))


@pytest.fixture
def decoded(monkeypatch):
    """The files that this process decodes."""
    paths, decode = [], files.decode
    monkeypatch.setattr(files, "decode", lambda path, *a: paths.append(path) or decode(path, *a))
    return paths


def extract(paths):
    return sf.GeneralizedDimensions(q=[2, 5]).fit_transform(paths)


def test_a_parallel_search_decodes_each_file_once_in_all(tmp_path):
    log = str(tmp_path / "log")

    class Logging(sf.MultifractalFluctuations):
        def _start(self, X, **options):
            from skfractal._images import files
            from skfractal.io._read import decode

            def logged(path, *arguments):
                with open(log, "a") as file:  # noqa: PTH123
                    print(path, file=file)
                return decode(path, *arguments)

            files.decode = logged
            return super()._start(X, **options)

    model = sf.make_fractal_pipeline("fluctuation").set_params(features=Logging())
    search = GridSearchCV(model, {"features__q": [2, 3, 4]}, cv=3, n_jobs=2)
    # A worker that had to compile would hold its claim for longer than the other waits.
    sf.make_fractal_pipeline("fluctuation").fit(255 - STACK, np.arange(12))
    decode = files.decode
    try:
        search.fit(saved(STACK, tmp_path), np.arange(12))
    finally:
        files.decode = decode
    assert len((tmp_path / "log").read_text().splitlines()) == 12


def test_running_workers_follow_the_settings_and_forget_with_their_parent():
    def held():
        sf.Lacunarity().fit(STACK[:1])
        before = sf._runtime.cache.MEMORY.n_bytes
        sf.Lacunarity().fit_transform(STACK)
        return sf._runtime.cache.MEMORY.size, before

    sf.set_cache_size(10**6)
    Parallel(2)(delayed(held)() for _ in range(4))
    sf.set_cache_size(10**5)
    ((size, before),) = Parallel(2)([delayed(held)()])
    assert size == 10**5
    assert before < 1000
    sf.set_cache_size(2**30)
    assert Parallel(2)([delayed(held)()])[0][0] < 200e6  # joblib restarts workers that grow


def test_a_worker_that_clears_its_cache_starts_cold():
    def is_shared():
        sf.Lacunarity().fit(STACK[:1])
        with sf._runtime.cache.open_measurements() as cache:
            return cache.is_shared

    def around_clearing():
        return is_shared(), sf.clear_cache() or is_shared()

    assert Parallel(2)([delayed(around_clearing)()]) == [(True, False)]


def test_what_is_shared_is_private_and_has_no_name():
    status = os.fstat(PROCESS.own_file)
    assert (status.st_mode & 0o777, status.st_nlink) == (0o600, 0)


def test_a_named_folder_starts_the_next_run_warm(tmp_path, decoded, monkeypatch):
    paths = saved(STACK, tmp_path)
    sf.set_cache_folder(tmp_path / "cache")
    expected = extract(paths)
    (stored,) = (tmp_path / "cache").iterdir()
    assert (stored.stat().st_mode | stored.parent.stat().st_mode) & 0o077 == 0

    monkeypatch.setattr(pickle, "loads", None)
    sf.clear_cache()
    assert_array_equal(extract(paths), expected)
    assert len(decoded) == 12

    sf.clear_cache()
    monkeypatch.setattr(shared_file, "_version_seed", lambda: 1)
    assert_array_equal(extract(paths), expected)
    assert len(decoded) == 24


@pytest.mark.parametrize("damage", ["bits", "cut", "noise", "deleted", "open to others"])
def test_a_damaged_folder_costs_only_time(damage, tmp_path, decoded):
    paths = saved(STACK, tmp_path)
    sf.set_cache_size(2**23)
    sf.set_cache_folder(tmp_path / "cache")
    expected = extract(paths)
    (stored,) = (tmp_path / "cache").iterdir()
    data = np.fromfile(stored, np.uint8)
    if damage == "bits":
        data[2**18 + 2**14 :: 7] ^= 1
    elif damage == "noise":
        data = noise_images(1, data.shape)[0]
    data[: len(data) // 9 if damage == "cut" else None].tofile(stored)
    if damage == "deleted":
        stored.unlink()
    elif damage == "open to others":
        stored.chmod(0o666)
    sf.clear_cache()
    assert_array_equal(extract(paths), expected)
    assert len(decoded) > 18


def test_a_full_or_unusable_disk_costs_only_time(tmp_path, monkeypatch):
    expected = extract(STACK)
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="cannot be kept"):
        sf.set_cache_folder(tmp_path / "file" / "cache")
    assert_array_equal(extract(STACK), expected)

    def full(*_):
        raise OSError(28, "No space left on device")

    sf.set_cache_folder(tmp_path / "cache")
    monkeypatch.setattr(os, "pwrite", full)
    assert_array_equal(extract(STACK), expected)


def test_the_file_is_bounded_and_never_answers_with_an_overwritten_entry(tmp_path):
    shared = SharedFile(os.open(tmp_path / "ring", os.O_RDWR | os.O_CREAT), 100_000)
    entries = {b"%d" % n: bytes([n]) * (1000 + n) for n in range(250)}
    for item in entries.items():
        shared.put([item])
    found = {key: shared.get(key) for key in entries}
    shared.close()
    assert (tmp_path / "ring").stat().st_size <= 100_000
    assert all(entry in (None, entries[key]) for key, entry in found.items())
    assert 30 < sum(entry is not None for entry in found.values()) < 90


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_process_that_dies_or_stalls_holding_a_claim_is_not_waited_for(
    fate, tmp_path, monkeypatch
):
    expected = extract(STACK[:2])
    sf.set_cache_folder(tmp_path)
    monkeypatch.setattr(runner, "_PATIENCE", 0.1 if fate == signal.SIGSTOP else 600)
    claim_all = (
        "import fcntl, sys; f = open(sys.argv[1], 'r+'); fcntl.lockf(f, 2); print(); input()"
    )
    command = [sys.executable, "-u", "-c", claim_all, tmp_path / "skfractal.cache"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with open_measurements() as cache:
            assert cache.claim([b"any"]) == [False]
        threading.Timer(0.05, other.send_signal, [fate]).start()
        assert_array_equal(extract(STACK[:2]), expected)
        other.kill()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_while_another_thread_extracts_does_not_hang():
    extractor, done = sf.Lacunarity().fit(STACK), threading.Event()
    expected = extractor.transform(STACK[:1])
    MEMORY.resize(3000)

    def keep_extracting():
        while not done.is_set():
            extractor.transform(STACK[:, :64, :64])

    threading.Thread(target=keep_extracting, daemon=True).start()
    try:
        for _ in range(15):
            time.sleep(0.001)
            if (child := os.fork()) == 0:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(20)
                os._exit(0 if np.array_equal(extractor.transform(STACK[:1]), expected) else 1)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        done.set()
