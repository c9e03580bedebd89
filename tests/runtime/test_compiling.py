"""Compiling leaves the user's process alone, and the code on disk is never stale or mixed up."""

import os
import subprocess
import sys
from textwrap import dedent

import numpy as np
import pytest

from skfractal._runtime.jit import Kernel, _describe, kernel


def run(script, folder):
    """Run a program whose machine code is kept in ``folder``, and return what it prints."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    (folder / "program.py").write_text(dedent(script))
    command = [sys.executable, folder / "program.py"]
    return subprocess.check_output(command, env=environment, text=True, timeout=300).split()


def first(values):
    return values[0]


@pytest.fixture
def code_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("numba.core.config.CACHE_DIR", str(tmp_path))
    return tmp_path


def test_a_first_call_finishes_while_the_user_is_compiling_and_leaves_no_hooks(tmp_path):
    script = """
        import gc, threading, time
        import numba, numba.extending
        from numba.core import event

        import sklearn.base  # whose own imports may pause the collector

        gc.disable = gc.freeze = gc.set_threshold = None
        from skfractal._runtime.jit import kernel

        ours, is_compiling = kernel(lambda x: x + 1), threading.Event()

        def slow(x): ...

        @numba.extending.overload(slow)
        def compile_slowly(x):
            is_compiling.set()
            time.sleep(0.5)
            return lambda x: x

        thread = threading.Thread(target=numba.njit(lambda x: slow(x)), args=[1])
        thread.start()
        is_compiling.wait()
        print(ours(1))
        thread.join()
        print(sum(map(len, event._registered.values())))
    """
    assert run(script, tmp_path) == ["2", "0"]


def test_two_processes_that_save_one_kernel_at_once_do_not_swap_their_code(
    code_folder, monkeypatch
):
    """Each reads the index before the other writes it, and the first to write it saves last."""
    from numba.core.caching import IndexDataCacheFile

    def save_after_the_other(self, name, data):
        monkeypatch.setattr(IndexDataCacheFile, "_save_data", save)
        assert kernel(first)(np.array([2.5])) == 2.5
        save(self, name, data)

    save, load = IndexDataCacheFile._save_data, IndexDataCacheFile._load_index
    monkeypatch.setattr(IndexDataCacheFile, "_save_data", save_after_the_other)
    monkeypatch.setattr(IndexDataCacheFile, "_load_index", lambda self: {})
    assert kernel(first)(np.array([7], np.uint8)) == 7
    monkeypatch.setattr(IndexDataCacheFile, "_load_index", load)
    monkeypatch.setattr(IndexDataCacheFile, "save", None)  # both must come from the disk
    assert kernel(first)(np.array([2.5])) == 2.5
    assert kernel(first)(np.array([7], np.uint8)) == 7


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_damaged_machine_code_is_compiled_again(code_folder, pattern):
    assert kernel(first)(np.array([3])) == 3
    (file,) = code_folder.rglob(pattern)
    file.write_bytes(file.read_bytes()[:10])
    assert kernel(first)(np.array([3])) == 3


@pytest.mark.usefixtures("code_folder")
def test_a_full_disk_costs_only_time(monkeypatch):
    def refuse(*_):
        raise OSError("no space left")

    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile.save", refuse)
    assert kernel(first)(np.array([3])) == 3


@pytest.mark.usefixtures("code_folder")
def test_a_constant_or_a_helper_from_another_file_is_not_baked_in_for_good():
    def load(factor, helper):
        other = {"__name__": "skfractal.other", "FACTOR": np.array([factor])}
        exec(f"def helper(x): return {helper}", other)
        own = {"__name__": "skfractal.own", "helper": kernel(other["helper"])}
        exec(compile("def call(x): return helper(x)", __file__, "exec"), own)
        return kernel(own["call"])

    assert load(2, "x * FACTOR[0]")(5) == 10
    assert load(3, "x * FACTOR[0]")(5) == 15
    assert load(3, "x + FACTOR[0]")(5) == 8


def test_a_lane_kernel_depends_on_what_it_uses_and_on_nothing_else(monkeypatch):
    from skfractal._kernels.texture import colour
    from skfractal._runtime.recorder import Array

    assert isinstance(colour._add_products, Kernel)
    before = _describe(colour._add_products, set())
    monkeypatch.setattr(colour, "UNUSED", 1, raising=False)
    assert _describe(colour._add_products, set()) == before
    for change in [(colour, "MOST_COMPONENTS", 99), (Array, "__getitem__", first)]:
        with monkeypatch.context() as changed:
            changed.setattr(*change)
            assert _describe(colour._add_products, set()) != before
