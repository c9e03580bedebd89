"""Compiling, the cache and parallel work."""

import os
import threading


def lock_that_survives_fork() -> "threading.RLock":
    """Return a lock that a fork waits for. A child could never get one that another thread held."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        acquire, release = lock.acquire, lock.release
        os.register_at_fork(before=acquire, after_in_parent=release, after_in_child=release)
    return lock
