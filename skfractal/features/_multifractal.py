"""The base of the extractors that read the partition function Z(q, r)."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from skfractal._images.measuring import Measurement
from skfractal._images.shapes import Foreground
from skfractal._kernels.boxes.grid import Boxes
from skfractal._parameters import check_choice
from skfractal._public import with_shared_doc
from skfractal.features._base import FeatureExtractor
from skfractal.features._scales import (
    SIGNAL_SIZES,
    VOLUME_SIZES,
    as_orders,
    as_sizes,
    sizes_that_fit,
)
from skfractal.features._survey import Survey
from skfractal.features._weighing import Weighing, partition_rows, partition_scans

Edges = Literal["auto", "rescale", "keep", "centred"]

PAPER_SIZES = np.geomspace(4, 75, 67)
_GRID_SIZES = {1: SIGNAL_SIZES * 1.0, 2: PAPER_SIZES, 3: VOLUME_SIZES * 1.0}
_CENTRED_SIZES = {
    1: (5, 9, 19, 37, 75, 149, 299, 599, 1199),
    2: (5, 9, 19, 37, 75),
    3: (3, 5, 9, 15, 25),
}

with_multifractal_doc = with_shared_doc(
    r="""\
r : sequence of float, default=None
    Box sizes in pixels; a pixel that a box cuts is shared by area. None is the paper's
    ``geomspace(4, 75, 67)`` for images, and two to an octave from 4 to 1024 for signals and from 2
    to 32 for volumes, as far as they fit.""",
    edges="""\
edges : {"auto", "rescale", "keep", "centred"}, default="auto"
    "rescale" uses the whole boxes of a grid and scales up to the image's area; "keep" uses partial
    boxes too. "centred" is for shapes, which have 0 and one other value, and whose edges a grid
    cuts into slivers. It centres a box on each of the shape's pixels; ``r`` must then be whole,
    and None is 5, 9, 19, 37 and 75 for images, as far as they fit each shape. "auto" is
    "centred" for a shape if ``r`` is None, and otherwise "rescale".""",
    attributes="""\
Attributes
----------
q_ : ndarray
    The orders in force.
r_ : ndarray
    The sizes of the grids in force.""",
)


@dataclass(eq=False, repr=False)
class MultifractalExtractor(FeatureExtractor):
    """An extractor of orders ``q`` over sizes ``r``; all of them share one scan of an image."""

    _default_q: ClassVar[np.ndarray]
    _centres_boxes: ClassVar[bool] = True

    q: ArrayLike | None = None
    r: ArrayLike | None = None
    edges: Edges = "auto"
    _: KW_ONLY
    ndim: int = 2

    def _check_parameters(self) -> None:
        super()._check_parameters()
        rules = tuple(rule for rule in get_args(Edges) if self._centres_boxes or rule != "centred")
        check_choice(self.edges, "edges", rules)
        if self.q is not None:
            as_orders(self.q)
        if self.r is not None:
            as_sizes(self.r, whole=self.edges == "centred")

    def _settle(self, survey: Survey) -> None:
        self.q_ = self._default_q.copy() if self.q is None else as_orders(self.q)
        if self.r is None:
            self.r_ = sizes_that_fit(_GRID_SIZES[self.ndim], survey.shortest_side)
        else:
            self.r_ = as_sizes(self.r, whole=False)

    def _foreground(self) -> Foreground:
        return "auto"

    def _measure_with(
        self, columns: Callable[..., np.ndarray], q: np.ndarray, with_alpha: bool, *settings: Any
    ) -> Measurement:
        """Describe the measurement ``columns(partition at these orders, *settings)``."""
        grid = Boxes(tuple(self.r_.tolist()), self.edges == "keep")
        weighing = Weighing(grid)
        if self._centres_boxes and self.r is None and self.edges in ("auto", "centred"):
            weighing = weighing._replace(centred_r=_CENTRED_SIZES[self.ndim], fit_to_shape=True)
        elif self.edges == "centred":
            weighing = weighing._replace(centred_r=tuple(map(round, grid.r)))
        weighing = weighing._replace(only_shapes=self.edges == "centred")
        return Measurement(
            partition_rows,
            (weighing, columns, tuple(q.tolist()), with_alpha, *settings),
            partition_scans,
        )
