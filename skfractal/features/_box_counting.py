"""Box counts of a brightness surface or of a shape."""

from dataclasses import KW_ONLY, dataclass
from statistics import median_low
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from skfractal._images.measuring import Measurement
from skfractal._images.shapes import Foreground
from skfractal._kernels.boxes.grid import Boxes
from skfractal._kernels.tones import Tones
from skfractal._parameters import check_choice, check_number
from skfractal.features._base import FeatureExtractor, with_base_parameters
from skfractal.features._brightness_scale import BrightnessScale, settle_scale, tone_rows
from skfractal.features._counting import (
    Edges,
    Output,
    Side,
    cube_rows,
    cube_scans,
    longest_side_rows,
    shape_rows,
)
from skfractal.features._scales import (
    SIGNAL_SIZES,
    VOLUME_SIZES,
    as_sizes,
    sizes_that_fit,
    with_ndim_doc,
)
from skfractal.features._survey import Survey

Method = Literal["differential", "binary"]

PAPER_SIZES = np.arange(5, 52, 2)
MAX_OFFSETS = 256

_NAMES_BY_SIZE = {"log_counts": "log_count", "counts": "count", "fluctuations": "count_fluctuation"}
_SINGLE_NAMES = {"dimension": "box_dimension", "r2": "box_r2"}


@with_base_parameters
@with_ndim_doc
@dataclass(eq=False, repr=False)
class BoxCountingFeatures(FeatureExtractor):
    r"""Count the boxes of each size that cover an image.

    By default, brightness on the 8-bit scale times ``pj`` is a surface, and cubes of side r cover
    it:

    .. math::

        N(r) = c(r) \sum_{boxes} (\lfloor p_j \max / r \rfloor - \lfloor p_j \min / r \rfloor + 1)

    Parameters
    ----------
    r : sequence of int, default=None
        Box sizes in pixels. None is the paper's 5, 7, ..., 51, as far as they fit. Volumes have two
        sizes to an octave from 2 to 32, and binary signals from 4 to 1024.
    pj : float, default=1
        How high one grey level stands, in pixels.
    output : {"log_counts", "counts", "dimension", "fluctuations", "r2"}, default="log_counts"
        ln N(r) or N(r); or, of the line of ln N on ln r, minus its slope, its residuals or its R².
    edges : {"auto", "rescale", "keep"}, default="auto"
        "rescale" counts whole boxes and scales up to the image's area by c(r); "keep" counts
        partial boxes too. "auto" is "rescale" for a surface. For a shape, it lays the grid on the
        shape's bounding box and scales by the shape's own area, so that margins do not matter.
    data_range : float, default=None
        The brightness that counts as 255. None takes it from the dtype for uint8, uint16 and bool,
        and from the training images for other dtypes. An image that is plainly on another scale
        than those is read on its own if only one is plausible, and is otherwise refused.
    method : {"differential", "binary"}, default="differential"
        Cover the brightness surface, or count the boxes that hold some of a shape.
    threshold : float, default=None
        What divides a shape from its background, in the image's own units. Images with only two
        values need none.
    foreground : {"auto", "bright", "dark"}, default="auto"
        Whether the shape is what lies above the threshold, or the rest. "auto" is "bright", except
        for a two-valued file that stores white as zero, as ImageJ saves masks.
    n_offsets : int, default=1
        Average the counts over this many grids, spaced evenly along a box's diagonal.
    {ndim}
    {base_parameters}

    Attributes
    ----------
    r_ : ndarray of int
        The box sizes in force. By default, the dimension and R² of a shape use those up to half
        its longest side.
    data_range_ : float
        The range for images whose dtype does not give one.
    data_range_from_dtype_ : bool
        True if training saw no such image.
    brightness_seen_ : dict
        Roughly how much of their range the training images used.

    References
    ----------
    Lauschmann, Bednařík, Sekerešová and Beneš (2008). Fractal image feature vectors with
    applications in fractography. Image Analysis and Stereology 27, 63-71.

    Examples
    --------
    >>> import numpy as np
    >>> from skfractal import BoxCountingFeatures
    >>> image = np.zeros((4, 4), dtype=np.uint8)
    >>> image[0, 0] = 8
    >>> BoxCountingFeatures(r=[2, 4], output="counts").fit_transform([image])
    array([[8., 3.]])
    >>> line = np.eye(64, dtype=bool)
    >>> BoxCountingFeatures(r=[2, 4, 8], method="binary", output="dimension").fit_transform([line])
    array([[1.]])
    """

    r: ArrayLike | None = None
    pj: float = 1.0
    output: Output = "log_counts"
    edges: Edges = "auto"
    data_range: float | None = None
    _: KW_ONLY
    method: Method = "differential"
    threshold: float | None = None
    foreground: Foreground = "auto"
    n_offsets: int = 1
    ndim: int = 2

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self.pj, "pj", 0, exclusive=True)
        check_choice(self.output, "output", get_args(Output))
        check_choice(self.edges, "edges", get_args(Edges))
        check_number(self.data_range, "data_range", 0, exclusive=True, optional=True)
        check_choice(self.method, "method", get_args(Method))
        check_number(self.threshold, "threshold", optional=True)
        check_choice(self.foreground, "foreground", get_args(Foreground))
        check_number(self.n_offsets, "n_offsets", 1, MAX_OFFSETS, whole=True)
        if self.method != "binary" and self.threshold is not None:
            raise ValueError('threshold is only for method="binary"; set that, or threshold=None')
        if self.method != "binary" and self.foreground == "dark":
            raise ValueError('foreground="dark" is only for method="binary"; set that too')
        self._given_sizes()

    def _given_sizes(self) -> np.ndarray | None:
        least = 1 if self.output in ("counts", "log_counts") else 2
        return None if self.r is None else as_sizes(self.r, whole=True, least=least)

    def _fits_sizes_to_shapes(self) -> bool:
        return self.method == "binary" and self.edges == "auto" and self.r is None

    def _has_sizes_for_each_shape(self) -> bool:
        return self._fits_sizes_to_shapes() and self.output in _SINGLE_NAMES

    def _survey_measurement(self) -> Measurement | None:
        if self.method != "binary":
            return None if self.data_range else Measurement(tone_rows)
        if self._fits_sizes_to_shapes() and not self._has_sizes_for_each_shape():
            return Measurement(longest_side_rows, (self._side(),))
        return None

    def _settle(self, survey: Survey) -> None:
        side, scale = survey.shortest_side, BrightnessScale(float(self.data_range or 255), False)
        if survey.table is not None and self.method != "binary":
            scale = settle_scale(Tones(*survey.table.T))
        elif survey.table is not None and survey.table.any():
            side = median_low(survey.table[survey.table > 0].astype(int).tolist())
        elif self._has_sizes_for_each_shape():
            side = max(max(layout.shape) for layout in survey.kinds)
        self.data_range_, self.data_range_from_dtype_ = scale[:2]
        self.brightness_seen_: dict[str, Any] = dict(zip(scale._fields[2:], scale[2:], strict=True))

        preferred = VOLUME_SIZES if self.ndim == 3 else PAPER_SIZES
        if self.ndim == 1 and self.method == "binary":  # cubes so large would dwarf 255 levels
            preferred = SIGNAL_SIZES
        given = self._given_sizes()
        self.r_ = sizes_that_fit(preferred, side) if given is None else given

    def _feature_names(self) -> list[str]:
        if self.output in _SINGLE_NAMES:
            return [_SINGLE_NAMES[self.output]]
        return [f"{_NAMES_BY_SIZE[self.output]}_r{size}" for size in self.r_]

    def _measurement(self) -> Measurement:
        r, n_offsets = tuple(self.r_.tolist()), int(self.n_offsets)
        if self.method == "binary":
            settings = (
                self._side(),
                r,
                self._fits_sizes_to_shapes(),
                self.edges,
                n_offsets,
                self.output,
            )
            return Measurement(shape_rows, settings)
        grids = tuple(Boxes(r, self.edges == "keep", k / n_offsets) for k in range(n_offsets))
        seen = self.data_range_, self.data_range_from_dtype_
        scale = BrightnessScale(*seen, **self.brightness_seen_)
        white = scale if self.data_range is None else float(self.data_range)
        return Measurement(cube_rows, (white, grids, float(self.pj), self.output), cube_scans)

    def _foreground(self) -> Foreground | None:
        return self.foreground if self.method == "binary" else None

    def _side(self) -> Side:
        threshold = None if self.threshold is None else float(self.threshold)
        return Side(threshold, is_dark=self.foreground == "dark")
