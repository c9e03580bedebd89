"""Stored segmenters."""

import numpy as np

from skfractal._migrations import State, migration

_N_WIDE_LEVELS, _N_ALIGNMENTS = 8, 5


@migration("0.2", "FractalSegmenter")
def _describe_cells_as_before(state: State) -> None:
    """Keep its windows and filters, and give no weight to the inputs that follow them."""
    if "_layers" not in state:
        return
    extractor, scorers = state["extractor_"], state.pop("_scorers")
    state["_description"] = {
        "extractor": extractor,
        "windows": [
            (side, 2 ** ((side // 3).bit_length() - 1), extractor.for_window(side))
            for side in state["windows_"]
        ],
        "lines": ((0.7, 5, 12), (0.7, 12, 24), (1.5, 12, 12)),
        "reach": np.inf,
        "scorers": scorers,
    }
    (weights, biases), *later = state["_layers"]
    n_new = sum(scorer["weights"].shape[1] for scorer in scorers) + _N_WIDE_LEVELS + _N_ALIGNMENTS
    state["_layers"] = [(np.pad(weights, [(0, 0), (0, n_new)]), biases), *later]
    state["_legend"], state["_familiarity"] = {}, None
