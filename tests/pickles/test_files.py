import numpy as np

from skfractal import SequentialBackwardSelector


def test_a_stored_selector_selected_for_numbers():
    state = dict(SequentialBackwardSelector().fit(np.eye(4), np.arange(4.0)).__getstate__())
    del state["classes_"], state["target"]
    stored = SequentialBackwardSelector.__new__(SequentialBackwardSelector)
    stored.__setstate__({**state, "_skfractal_version": "0.2.0"})
    assert (stored.classes_, stored.target) == (None, "auto")
