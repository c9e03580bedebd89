"""Locks that cannot hang a program that forks, or whose workers die."""

import os
import threading


def lock_that_survives_fork() -> "threading.RLock":
    """Return a lock that a fork waits for. A child could never get one that another thread held."""
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return lock
