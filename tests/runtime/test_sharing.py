"""What processes share, and what happens when that goes wrong."""

import os
import pickle
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing

import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_array_equal
from samples import noise_images, saved
from sklearn.model_selection import GridSearchCV

import skfractal as sf
from skfractal._images import files, runner
from skfractal._runtime import cache, store
from skfractal._runtime.store import Store

pytestmark = pytest.mark.usefixtures("cold_cache")
posix_only = pytest.mark.skipif(os.name != "posix", reason="Windows has no such modes or calls")

STACK = noise_images(12, (200, 200))


@pytest.fixture
def decoded(monkeypatch):
    """The files that this process decodes."""
    paths, decode = [], files.decode
    monkeypatch.setattr(files, "decode", lambda path, *a: paths.append(path) or decode(path, *a))
    return paths


def is_private(file):
    return os.name != "posix" or (file.stat().st_mode | file.parent.stat().st_mode) & 0o077 == 0


def extract(paths):
    return sf.GeneralizedDimensions(q=[2, 5]).fit_transform(paths)


def test_a_parallel_search_decodes_each_file_once_in_all(tmp_path, monkeypatch):
    log = str(tmp_path / "log")

    class Logging(sf.MultifractalFluctuations):
        def _start(self, X, **options):
            from skfractal._images import files, runner
            from skfractal.io._read import decode

            def logged(path, *arguments):
                with open(log, "a") as file:  # noqa: PTH123
                    print(path, file=file)
                return decode(path, *arguments)

            files.decode, runner._PATIENCE = logged, 600  # a worker may have to compile
            return super()._start(X, **options)

    model = sf.make_fractal_pipeline("fluctuation").set_params(features=Logging())
    search = GridSearchCV(model, {"features__q": [2, 3, 4]}, cv=3, n_jobs=2)
    monkeypatch.setattr(files, "decode", files.decode)  # to undo what the refit does here
    monkeypatch.setattr(runner, "_PATIENCE", runner._PATIENCE)
    search.fit(saved(STACK, tmp_path), np.arange(12))
    assert len((tmp_path / "log").read_text().splitlines()) == 12


def test_running_workers_follow_the_settings_and_forget_with_their_parent():
    def held():
        sf.Lacunarity().fit(STACK[:1])
        before = sf._runtime.cache.CACHE.n_bytes
        sf.Lacunarity().fit_transform(STACK)
        return sf._runtime.cache.CACHE.size, before

    sf.set_cache_size(10**6)
    Parallel(2)(delayed(held)() for _ in range(4))
    sf.set_cache_size(10**5)
    ((size, before),) = Parallel(2)([delayed(held)()])
    assert size == 10**5
    assert before < 1000
    sf.set_cache_size(2**30)
    assert Parallel(2)([delayed(held)()])[0][0] < 200e6  # joblib restarts workers that grow


def test_a_worker_that_clears_its_cache_goes_its_own_way():
    def adds_to_the_store():
        sf.Lacunarity().fit(STACK[:2])
        return sf._runtime.cache.CACHE.adds_to_store

    def around_clearing():
        return adds_to_the_store(), sf.clear_cache() or adds_to_the_store()

    assert Parallel(2)([delayed(around_clearing)()]) == [(True, False)]


def test_after_clearing_no_worker_trusts_a_stamp_that_it_has_seen(tmp_path):
    """On Windows a file can be overwritten without a trace in its stamp."""

    def measure(paths):
        from skfractal._images import files

        real, files.file_stamp = files.file_stamp, lambda path: files.FileStamp(path, 0, 0, 0, 0)
        try:
            return sf.Lacunarity().fit_transform(paths)
        finally:
            files.file_stamp = real

    for images in (STACK[:2], STACK[2:4]):
        paths = saved(images, tmp_path, ".bmp")
        sf.clear_cache()
        for found in Parallel(2)(delayed(measure)(paths) for _ in range(6)):
            assert_array_equal(found, sf.Lacunarity().fit_transform(images))


def test_what_workers_share_is_private_and_goes_when_it_is_cleared():
    Parallel(2)([delayed(sf.Lacunarity().fit_transform)(STACK)])
    (shared,) = cache._temporary_folder(os.getpid()).glob("*.cache")
    assert is_private(shared)
    sf.clear_cache()
    assert not shared.exists()


def test_a_killed_programs_folder_is_swept_up_by_the_next_and_a_living_ones_is_not(tmp_path):
    program = [sys.executable, "-c", "import skfractal; skfractal.set_cache_size(1); input('\\n')"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
    ) as first:
        first.stdout.readline()
        (folder,) = tmp_path.iterdir()
        subprocess.run(program, input=b"\n", env=environment, check=True)
        assert list(tmp_path.iterdir()) == [folder]
        first.kill()
    subprocess.run(program, input=b"\n", env=environment, check=True)
    assert not list(tmp_path.iterdir())


def test_a_named_folder_starts_the_next_run_warm(tmp_path, decoded, monkeypatch):
    paths = saved(STACK, tmp_path)
    sf.set_cache_folder(tmp_path / "cache")
    expected = extract(paths)
    (stored,) = (tmp_path / "cache").iterdir()
    assert is_private(stored)

    monkeypatch.setattr(pickle, "loads", None)
    sf.clear_cache()
    assert_array_equal(extract(paths), expected)
    assert len(decoded) == 12

    sf.clear_cache()
    monkeypatch.setattr(store, "_version_seed", lambda: 1)
    assert_array_equal(extract(paths), expected)
    assert len(decoded) == 24


@pytest.mark.parametrize(
    "damage", ["bits", "cut", "noise", "deleted", pytest.param("open to others", marks=posix_only)]
)
def test_a_damaged_folder_costs_only_time(damage, tmp_path, decoded):
    paths = saved(STACK, tmp_path)
    sf.set_cache_size(2**23)
    sf.set_cache_folder(tmp_path / "cache")
    expected = extract(paths)
    (stored,) = (tmp_path / "cache").iterdir()
    data = np.fromfile(stored, np.uint8)
    if damage == "bits":
        data[2**14 + 2**13 :: 7] ^= 1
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
    if damage != "open to others":  # it has mended itself
        for _ in range(2):
            sf.clear_cache()
            decoded.clear()
            assert_array_equal(extract(paths), expected)
        assert not decoded


def test_no_single_damaged_byte_gives_a_wrong_entry_or_an_error(tmp_path):
    path, entries = tmp_path / "store", {b"%d" % n: bytes([n]) * 50 for n in range(1, 9)}
    Store(path, 2**20).put(entries)
    Store(path, 2**20).claim([b"1"])
    sound = np.fromfile(path, np.uint8)
    for place in np.random.default_rng(0).choice(np.flatnonzero(sound), 100):
        path.touch(0o600)
        (sound ^ np.uint8(129) * (np.arange(len(sound)) == place)).tofile(path)
        damaged = Store(path, 2**20)
        assert damaged.get(list(entries)).items() <= entries.items()
        damaged.claim([b"1"])
        damaged.put({b"new": b"entry"})


def test_a_full_or_unusable_disk_costs_only_time(tmp_path, monkeypatch):
    expected = extract(STACK)
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="cannot be kept"):
        sf.set_cache_folder(tmp_path / "file" / "cache")
    assert_array_equal(extract(STACK), expected)

    def full(*_, **__):
        raise sqlite3.OperationalError("database or disk is full")

    sf.set_cache_folder(tmp_path / "cache")
    monkeypatch.setattr(sqlite3, "connect", full)
    assert_array_equal(extract(STACK), expected)


@pytest.mark.parametrize("length", [1000, 100_000])
def test_the_file_is_bounded_and_goes_on_taking_entries(length, tmp_path):
    shared, size = Store(tmp_path / "store", 2**20), 2**20
    entries = {b"%d" % n: b"%08d" % n * (length // 8) for n in range(3 * size // length)}
    keys, step = list(entries), max(20_000 // length, 1)
    for start in range(0, len(keys), step):
        shared.put({key: entries[key] for key in keys[start : start + step]})
    found = shared.get(keys)
    assert (tmp_path / "store").stat().st_size <= size
    assert found.items() <= entries.items()
    assert len(found) * length > size / 3
    assert keys[-1] in found


@pytest.mark.parametrize("fate", ["dies", "stalls"])
def test_a_process_that_dies_or_stalls_holding_a_claim_is_not_waited_for(
    fate, tmp_path, monkeypatch
):
    def claim_as_the_other_first(self, keys, force):
        if not answers:
            with monkeypatch.context() as patch:
                patch.setattr(os, "getpid", lambda: other.pid)
                claim(self, keys)
        elif fate == "dies":
            other.kill()
            other.wait()
        answers.append(claim(self, keys, force=force and bool(answers)))
        return answers[-1]

    expected, claim, answers = extract(STACK[:2]), Store.claim, []
    sf.set_cache_folder(tmp_path)
    monkeypatch.setattr(runner, "_PATIENCE", 0.1 if fate == "stalls" else 600)
    monkeypatch.setattr(Store, "claim", claim_as_the_other_first)
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        assert_array_equal(extract(STACK[:2]), expected)
        other.kill()
    assert (answers[0], answers[-1]) == (False, True)


def test_a_writer_that_stalls_is_waited_for_only_once(tmp_path, monkeypatch):
    expected, connect, attempts = extract(STACK), sqlite3.connect, []
    sf.set_cache_folder(tmp_path)
    monkeypatch.setattr(store, "_TIMEOUT", 0.01)
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: attempts.append(a) or connect(*a, **k))
    with closing(connect(tmp_path / "skfractal.cache", isolation_level=None)) as stalled:
        stalled.execute("BEGIN EXCLUSIVE")
        assert_array_equal(extract(STACK), expected)
    assert len(attempts) == 1


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_while_another_thread_extracts_does_not_hang():
    extractor, done = sf.Lacunarity().fit(STACK), threading.Event()
    expected = extractor.transform(STACK[:1])
    sf.set_cache_size(3000)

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
