"""What ``fit`` learns from the training images."""

from collections import Counter
from statistics import median_low

import numpy as np

from skfractal._images.stacking import Layout


class Survey:
    """The layouts of all training images together."""

    def __init__(self, layouts: list[Layout], table: np.ndarray | None = None) -> None:
        self.layouts = layouts
        self.table = table
        """The rows of the extractor's own ``_survey_measurement``, if it has one."""
        self.kinds = Counter(
            {layouts[0]: len(layouts)} if layouts.count(layouts[0]) == len(layouts) else layouts
        )
        """How many images have each layout."""
        self.shortest_side: int = min(kind.side for kind in self.kinds)
        """Of what is visible in any image."""

    def usual_side(self) -> int:
        """Return the median of the images' shortest visible sides."""
        return median_low([known.side for known in self.layouts])

    def band_counts(self) -> Counter[int]:
        """Count the images that have each number of bands; grey is 1."""
        counts: Counter[int] = Counter()
        for kind, n_images in self.kinds.items():
            counts[kind.n_bands] += n_images
        return counts

    def only(self, kept: np.ndarray) -> "Survey":
        layouts = [known for known, keep in zip(self.layouts, kept, strict=True) if keep]
        return Survey(layouts, None if self.table is None else self.table[kept])

    def thumbnails(self) -> np.ndarray | None:
        """Flag the few images that are several times smaller than all the others, if any are."""
        if len(self.layouts) < 3 or len({kind.side for kind in self.kinds}) == 1:
            return None
        sides = np.array([known.side for known in self.layouts])
        ordered, n_smaller = np.sort(sides), np.arange(1, len(sides))
        # The more of them there are, and the fewer others, the more it takes to stand out.
        is_few = n_smaller <= max(0.1 * len(sides), 1)
        least_ratio = np.where(is_few, 3 if len(sides) > 5 else 6, 8)
        is_gap = ordered[1:] >= least_ratio * ordered[:-1]
        gaps = np.flatnonzero(is_gap & (is_few | (n_smaller <= 0.25 * len(sides))))
        return sides <= ordered[gaps[-1]] if len(gaps) else None
