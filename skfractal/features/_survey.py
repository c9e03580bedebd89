"""What ``fit`` learns from the training images."""

from collections import Counter
from statistics import median_low

import numpy as np

from skfractal._images.pixels import Facts


class Survey:
    """The facts of all training pictures together."""

    def __init__(self, facts: list[Facts], table: np.ndarray | None = None) -> None:
        self.facts = facts
        self.table = table
        """The rows of the extractor's own ``_survey_measurement``, if it has one."""
        self.kinds = Counter(
            {facts[0]: len(facts)} if facts.count(facts[0]) == len(facts) else facts
        )
        """How many pictures have each set of facts."""
        self.shortest_side: int = min(kind.side for kind in self.kinds)
        """Of what is visible in any picture."""

    def usual_side(self) -> int:
        """Return the median of the pictures' shortest visible sides."""
        return median_low([known.side for known in self.facts])

    def band_counts(self) -> Counter[int]:
        """Count the pictures that have each number of bands; grey is 1."""
        counts: Counter[int] = Counter()
        for kind, n_pictures in self.kinds.items():
            counts[kind.n_bands] += n_pictures
        return counts

    def only(self, kept: np.ndarray) -> "Survey":
        facts = [known for known, keep in zip(self.facts, kept, strict=True) if keep]
        return Survey(facts, None if self.table is None else self.table[kept])

    def thumbnails(self) -> np.ndarray | None:
        """Flag the few pictures that are several times smaller than all the others, if any are."""
        if len(self.facts) < 3 or len({kind.side for kind in self.kinds}) == 1:
            return None
        sides = np.array([known.side for known in self.facts])
        ordered, n_smaller = np.sort(sides), np.arange(1, len(sides))
        # The more of them there are, and the fewer others, the more it takes to stand out.
        is_few = n_smaller <= max(0.1 * len(sides), 1)
        least_ratio = np.where(is_few, 3 if len(sides) > 5 else 6, 8)
        is_gap = ordered[1:] >= least_ratio * ordered[:-1]
        gaps = np.flatnonzero(is_gap & (is_few | (n_smaller <= 0.25 * len(sides))))
        return sides <= ordered[gaps[-1]] if len(gaps) else None
