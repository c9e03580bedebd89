"""Box counts of a brightness surface or of a shape."""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from math import prod
from statistics import median_low
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from skfractal._images.measuring import Measurement, Piece, Scan
from skfractal._images.shapes import Foreground
from skfractal._kernels.chunks import Part, in_groups, select, slices
from skfractal._kernels.cubes import SLAB_BYTES, Extrema, count_cubes, find_extrema, narrowed
from skfractal._kernels.grid import Boxes
from skfractal._kernels.lines import fit_lines, fit_slopes
from skfractal._kernels.occupied import count_occupied_boxes, longest_sides, shape_bounds
from skfractal._kernels.stack import Stack, refuse, refuse_by_size
from skfractal._kernels.tones import Tones
from skfractal._kernels.two_tones import as_shapes, find_two_tones
from skfractal._parameters import check_choice, check_number
from skfractal.features._base import FeatureExtractor, with_base_parameters
from skfractal.features._brightness_scale import (
    BrightnessScale,
    check_16_bits_used,
    ranges_of,
    settle_scale,
    tone_rows,
)
from skfractal.features._scales import (
    HALF_OCTAVES,
    WORTH_STORING,
    as_sizes,
    sizes_for_shape,
    sizes_that_fit,
)
from skfractal.features._survey import Survey

Method = Literal["differential", "binary"]
Output = Literal["log_counts", "counts", "dimension", "fluctuations", "r2"]
Edges = Literal["auto", "rescale", "keep"]

PAPER_SIZES = np.arange(5, 52, 2)
MAX_OFFSETS = 256

_NAMES_BY_SIZE = {"log_counts": "log_count", "counts": "count", "fluctuations": "count_fluctuation"}
_SINGLE_NAMES = {"dimension": "box_dimension", "r2": "box_r2"}
_GOLDEN_SHARE = (5**0.5 - 1) / 2


@with_base_parameters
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
        than those is read on its own if only one is plausible, and is otherwise refused. So
        is training on uint16 images that use under 2% of their range, as 8 or 10 bits do.
    method : {"differential", "binary"}, default="differential"
        Cover the brightness surface, or count the boxes that hold some of a shape.
    threshold : float, default=None
        What divides a shape from its background, in the image's own units. A mask needs none,
        even if it was saved as JPEG or has a few stray pixels.
    foreground : {"auto", "bright", "dark"}, default="auto"
        Whether the shape is what lies above the threshold, or the rest. "auto" is "bright", except
        for a mask file that stores white as zero, as ImageJ saves masks.
    n_offsets : int, default=1
        Average the counts over this many grids, spaced evenly along a box's diagonal.
    ndim : {1, 2, 3}, default=2
        Whether X holds signals, images or volumes. A TIFF of several pages is a volume.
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
        return as_sizes(self.r, whole=True, least=least)

    def _fits_sizes_to_shapes(self) -> bool:
        return self.method == "binary" and self.edges == "auto" and self.r is None

    def _has_sizes_for_each_shape(self) -> bool:
        return self._fits_sizes_to_shapes() and self.output in _SINGLE_NAMES

    def _survey_measurement(self) -> Measurement | None:
        if self.method != "binary":
            return None if self.data_range else Measurement(tone_rows)
        if self._fits_sizes_to_shapes() and not self._has_sizes_for_each_shape():
            return Measurement(_longest_side_rows, self._side())
        return None

    def _settle(self, survey: Survey) -> None:
        side, scale = survey.shortest_side, BrightnessScale(float(self.data_range or 255), False)
        if survey.table is not None and self.method != "binary":
            check_16_bits_used(tones := Tones(*survey.table.T))
            scale = settle_scale(tones)
        elif survey.table is not None and survey.table.any():
            side = median_low([int(side) for side in survey.table.flat if side])
        elif self._has_sizes_for_each_shape():
            side = max(max(layout.shape) for layout in survey.kinds)
        self.data_range_, self.data_range_from_dtype_ = scale[:2]
        self.brightness_seen_: dict = dict(zip(scale._fields[2:], scale[2:], strict=True))

        # On a grey signal, cubes of a signal's sizes would dwarf 255 levels.
        is_papers = self.ndim == 2 or (self.ndim == 1 and self.method != "binary")
        given = self._given_sizes()
        preferred = PAPER_SIZES if is_papers else HALF_OCTAVES[self.ndim]
        self.r_ = sizes_that_fit(preferred, side) if given is None else given

    def _feature_names(self) -> list[str]:
        if self.output in _SINGLE_NAMES:
            return [_SINGLE_NAMES[self.output]]
        return [f"{_NAMES_BY_SIZE[self.output]}_r{size}" for size in self.r_]

    def _measurement(self) -> Measurement:
        r, n_offsets = tuple(self.r_.tolist()), int(self.n_offsets)
        if self.method == "binary":
            boxes = _ShapeBoxes(r, self._fits_sizes_to_shapes(), self.edges, n_offsets)
            return Measurement(_shape_rows, (*self._side(), boxes, self.output))
        grids = tuple(Boxes(r, self.edges == "keep", k / n_offsets) for k in range(n_offsets))
        seen = self.data_range_, self.data_range_from_dtype_
        scale = BrightnessScale(*seen, **self.brightness_seen_)
        white = scale if self.data_range is None else float(self.data_range)
        return Measurement(_cube_rows, (white, grids, float(self.pj), self.output), _cube_scans)

    def _foreground(self) -> Foreground | None:
        return self.foreground if self.method == "binary" else None

    def _side(self) -> tuple[float | None, bool]:
        """Return the threshold, and whether the shape is what lies below it."""
        return None if self.threshold is None else float(self.threshold), self.foreground == "dark"


class _ShapeBoxes(NamedTuple):
    r: tuple[int, ...]
    are_default: bool
    edges: Edges
    n_offsets: int


def _cube_scans(
    shape: tuple[int, ...], white: BrightnessScale | float, grids: tuple[Boxes, ...], *_: object
) -> list[Scan]:
    is_stored = prod(shape) >= WORTH_STORING
    return [Scan(_scan_extrema, (white, boxes, is_stored), is_stored) for boxes in grids]


def _scan_extrema(
    stack: Stack, white: BrightnessScale | float, boxes: Boxes, one_by_one: bool
) -> Iterator[Piece]:
    n_images = len(stack.pixels)
    ranges = np.full(n_images, white) if isinstance(white, float) else ranges_of(stack, white)
    stack, to_8_bit = narrowed(stack, 255 / ranges)
    for part in slices(n_images, 1 if one_by_one else SLAB_BYTES / stack.pixels[0].nbytes):
        yield to_8_bit[part], *find_extrema(select(stack, part), boxes)


def _cube_rows(
    found: dict[Scan, Iterable[Piece]],
    shape: tuple[int, ...],
    white: BrightnessScale | float,
    grids: tuple[Boxes, ...],
    pj: float,
    output: Output,
) -> np.ndarray:
    """Count the cubes that cover each image's brightness, averaged over the grids."""
    r = np.array(grids[0].r)
    counts = []
    for pieces in found.values():
        each = [count_cubes(Extrema(*piece[1:]), piece[0], pj / r) for piece in pieces]
        counts.append(np.concatenate(each))
    return _as_output(sum(counts[1:], counts[0]) / len(grids), r, output)


def _shape_rows(
    stack: Stack, threshold: float | None, is_dark: bool, boxes: _ShapeBoxes, output: Output
) -> np.ndarray:
    """Count the boxes that each image's shape occupies, averaged over shifted grids.

    With the default sizes, each grid is shifted by another share of its box. Grids that all start
    at the shape's corner would err alike, which tilts the line.
    """
    shapes = _shapes_of(stack, threshold, is_dark)
    bounds, n_offsets = shape_bounds(shapes.pixels), boxes.n_offsets

    def count(part: Part, sizes: tuple[int, ...]) -> np.ndarray:
        alike, r = select(shapes, part), np.array(sizes, np.int64)
        first = np.arange(len(r)) * (_GOLDEN_SHARE * boxes.are_default)
        shifts = ((first + k / n_offsets) % 1 for k in range(n_offsets))
        counts = [count_occupied_boxes(alike, r, boxes.edges, by, bounds[part]) for by in shifts]
        return _as_output(sum(counts[1:], counts[0]) / n_offsets, r, output)

    if boxes.are_default and output in _SINGLE_NAMES:  # no column is tied to a size
        sides = longest_sides(bounds).tolist()
        return in_groups([sizes_for_shape(boxes.r, side) for side in sides], count)
    return count(slice(None), boxes.r)


def _longest_side_rows(stack: Stack, threshold: float | None, is_dark: bool) -> np.ndarray:
    return longest_sides(shape_bounds(_shapes_of(stack, threshold, is_dark).pixels))[:, np.newaxis]


def _shapes_of(stack: Stack, threshold: float | None, is_dark: bool) -> Stack:
    if stack.is_binary or threshold is not None:
        thresholds = np.full(len(stack.pixels), 0.0 if stack.is_binary else threshold)
    else:
        dark, bright = find_two_tones(stack)
        thresholds = np.where(dark == bright, 0, dark / 2 + bright / 2)
        refuse(np.isnan(thresholds), 'it is a grey image, so method="binary" needs a threshold')
    return as_shapes(stack, thresholds, is_dark)


def _as_output(counts: np.ndarray, r: np.ndarray, output: Output) -> np.ndarray:
    if output == "counts":
        return counts
    cause = "no box of size {size} that counts holds any of a shape, above the threshold"
    refuse_by_size(counts == 0, r, cause)
    if output == "log_counts":
        return np.log(counts)
    if output == "dimension":
        return fit_slopes(r, np.log(counts[:, :1] / counts))[:, np.newaxis]
    lines = fit_lines(r, np.log(counts))
    return lines.residuals if output == "fluctuations" else lines.r_squared[:, np.newaxis]
