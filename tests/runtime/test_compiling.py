import pytest

from skfractal._runtime import locks
from skfractal._runtime.jit import kernel

fcntl = pytest.importorskip("fcntl")


def test_no_other_process_can_save_a_kernel_while_this_one_does(monkeypatch):
    """numba numbers a kernel's files without a lock, so two dtypes could get each other's code."""
    from numba.core.caching import Cache

    def try_to_lock(*_):
        with open(locks.__file__) as file, pytest.raises(BlockingIOError):  # noqa: PTH123
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        saved.append(True)

    saved = []
    monkeypatch.setattr(Cache, "save_overload", try_to_lock)
    assert kernel(lambda x: x + 1)(1) == 2
    assert saved
