"""The options of a scaling fit, and their checks."""

from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from skfractal._parameters import check_choice, check_number
from skfractal.io._checks import Crop, check_options

Kind = Literal["auto", "heights", "shape", "outline"]
Foreground = Literal["auto", "bright", "dark"]


class Options(NamedTuple):
    """What ``fit_scaling`` and ``fractal_dimension`` share; the former documents each."""

    kind: Kind
    scale_range: tuple[float, float] | None
    axis: int | None
    threshold: float | None
    foreground: Foreground
    correct: bool
    crop: Crop
    page: int | None

    @property
    def wants_shape(self) -> bool:
        is_asked_for = self.kind in ("shape", "outline")
        return is_asked_for or self.threshold is not None or self.foreground != "auto"

    def check(self) -> None:
        check_choice(self.kind, "kind", get_args(Kind))
        check_choice(self.foreground, "foreground", get_args(Foreground))
        check_choice(self.correct, "correct", (True, False))
        check_number(self.threshold, "threshold", optional=True)
        check_number(self.axis, "axis", -2, 1, whole=True, optional=True)
        check_options(self.crop, self.page)
        _check_range(self.scale_range)
        if self.kind == "heights" and self.wants_shape:
            raise ValueError('threshold and foreground are for shapes, but kind is "heights"')


def _check_range(scale_range: Any) -> None:
    if scale_range is None:
        return
    ends = np.array(scale_range, dtype=object)
    if ends.shape != (2,):
        raise ValueError(f"scale_range must be None or (least, greatest); got {scale_range!r}")
    check_number(ends[0], "the start of scale_range", 0)
    if ends[1] != np.inf:
        check_number(ends[1], "the end of scale_range", ends[0], exclusive=True)
