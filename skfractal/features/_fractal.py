"""Multifractal statistics of an image's edges, ridges and spots: the features that predict."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from skfractal._images.measuring import Measurement, Piece, Scan
from skfractal._kernels.octaves.blocks import MEASURES
from skfractal._kernels.stack import Stack
from skfractal._kernels.tones import Tones
from skfractal._parameters import as_numbers, check_choice, check_number
from skfractal.features._base import FeatureExtractor, with_base_parameters
from skfractal.features._brightness_scale import BrightnessScale, settle_scale, tone_rows
from skfractal.features._by_octave import octaves_that_fit
from skfractal.features._colour import Colour
from skfractal.features._family import Column, Family
from skfractal.features._structure import Structure
from skfractal.features._survey import Survey
from skfractal.features._texture import Texture

Margins = Literal["auto", "keep"]

MAX_OCTAVES = 12

_WINDOWS_IN_A_STRIP = 2**15


@with_base_parameters
@dataclass(eq=False, repr=False)
class FractalFeatures(FeatureExtractor):
    r"""Describe a texture by how its edges, ridges and spots fill space, octave by octave.

    Brightness itself is a weak measure, so each octave of the image is split into measures of its
    local shape. By default no column depends on gain, offset or dtype. The columns of octave k are:

    ``o{k}_contrast``
        ln of the octave's mean slope, less the mean of that over the octaves. On a fractional
        Brownian surface it rises by H ln 2 from one coarse octave to the next.
    ``o{k}_{shape}_q0.5_r{r}``
        :math:`\ln(2 - D + 0.001)`, where D is the generalised dimension [1]_ of the shape's measure
        at q = 1/2. It is high where the shape is sparse. With :math:`m_r` the measure's sum over a
        box of side r,

        .. math:: D = 2 \log_2 \left( \sum \sqrt{m_r} \Big/ \sum \sqrt{m_{2r}} \right)

    ``o{k}_{measure}_with_{other}``
        How much two measures occur together, beyond what the rest explain: their entry in the
        matrix logarithm [2]_ :math:`\ln(C + 0.03 I)` of the measures' correlations. ``finer_``
        marks a measure of octave k − 1.
    ``o{k}_vertical``, ``o{k}_diagonal``
        With ``directional=True``, from −1 to 1: whether edges run up rather than across, and
        rise to the right rather than fall.

    A hot or dead pixel, which lies outside the image's ordinary range and far from all its
    neighbours, is measured as their median.

    Parameters
    ----------
    measures : sequence of str, default=None
        Any of the shapes "edge", "bright_ridge", "dark_ridge", "bright_spot", "dark_spot",
        "saddle", "convex" and "concave", and of "alignment" and "relief", which only enter pairs.
        None is all ten.
    octaves : int or sequence of int, default=None
        How many octaves, or which. Octave 0 is the image as it is; octave k is its means over
        boxes of side 2ᵏ⁻¹, lightly smoothed. None is 0 to 4, as far as the training images leave
        an octave 24 pixels a side. Leave out 0 if noise or focus varies for no reason of interest.
    directional : bool, default=False
        Whether the direction of a texture counts. If not, turning an image changes little.
    data_range : float, default=None
        The value of white, for ``brightness=True``; no other column needs it. None takes it from
        the dtype for uint8, uint16 and bool, and from the training images for other dtypes. An
        image on a plainly different scale is converted if only one reading is plausible, and
        otherwise refused.
    brightness : bool, default=False
        Whether to add two columns that depend on lighting: ``tone``, the mean brightness as a share
        of white, and ``contrast``, the mean over the octaves of ln slope, in 255ths of white a
        pixel. They help where lighting and exposure are fixed, and mislead where they are not.
    colour : bool, default=True
        Whether to describe colour, or any other bands, if most training images have them. Bands
        become cosine components: for red, green and blue, ``light``, ``red_blue`` and
        ``purple_green``. The columns give their distribution (``o1_red_blue_p85``) and, for each
        octave, how they and their slopes vary together (``o2_light_with_red_blue_slope``). Of more
        than eight bands, the first eight components are kept.
    extended : bool, default=False
        Whether to add, for each octave, what averages miss: quantiles of brightness
        (``o1_tone_p98``), the strongest edge, ridge and spot (``o1_dark_spot_peak``), each shape's
        share of a pixel (``o1_saddle_share``), and how far edges stay parallel or square to each
        other (``o1_parallel_r8``). They find small defects and help most models. They cost
        nearly as much as the rest, ignore ``measures``, and the extremes grow with an image's size.
    margins : {"auto", "keep"}, default="auto"
        "auto" leaves out a plain margin, as padding, letterboxing and turning leave around a
        picture; :func:`skfractal.inspection.find_repairs` shows it. "keep" measures it.
    {base_parameters}

    Attributes
    ----------
    measures_ : tuple of str
        The measures in force, in the order above.
    octaves_ : ndarray of int
        The octaves in force. Octaves 0 to 4 need images of 20, 20, 40, 48 and 96 pixels a side.
    n_bands_ : int
        The number of bands described; 1 for grey, also if it was saved as colour. A grey image is
        always accepted, and an extractor fitted on grey takes the brightness of any other.
    data_range_ : float or None
        The value of white for images whose dtype does not give one. None if it is neither needed
        nor plain from the training images' dtype.
    data_range_from_dtype_ : bool
        True if training saw no such image.

    References
    ----------
    .. [1] Hentschel and Procaccia, "The infinite number of generalized dimensions of fractals and
           strange attractors", Physica D 8 (1983), 435-444.
    .. [2] Archakov and Hansen, "A new parametrization of correlation matrices", Econometrica 89
           (2021), 1699-1715.

    Examples
    --------
    >>> from skfractal import FractalFeatures
    >>> from skfractal.datasets import make_fbm_surface
    >>> surfaces = [make_fbm_surface((64, 64), hurst, random_state=0) for hurst in (0.2, 0.8)]
    >>> FractalFeatures().fit(surfaces).octaves_
    array([0, 1, 2])
    >>> small = FractalFeatures(measures=["edge", "saddle"], octaves=[1]).fit(surfaces)
    >>> small.get_feature_names_out()[[0, 1, 2, -1]].tolist()
    ['o1_contrast', 'o1_edge_q0.5_r1', 'o1_edge_q0.5_r2', 'o1_edge_with_saddle']
    """

    measures: Sequence[str] | None = None
    octaves: ArrayLike | None = None
    directional: bool = False
    data_range: float | None = None
    _: KW_ONLY
    brightness: bool = False
    colour: bool = True
    extended: bool = False
    margins: Margins = "auto"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name in ("directional", "brightness", "colour", "extended"):
            check_choice(getattr(self, name), name, (False, True))
        check_number(self.data_range, "data_range", 0, exclusive=True, optional=True)
        check_choice(self.margins, "margins", get_args(Margins))
        _as_measures(self.measures)
        _as_octaves(self.octaves)

    def _settle(self, survey: Survey) -> None:
        self._absolute_contrast = False
        self.measures_ = _as_measures(self.measures)
        given = _as_octaves(self.octaves)
        self.octaves_ = octaves_that_fit(survey.shortest_side) if given is None else given
        self.n_bands_ = _usual_band_count(survey) if self.colour else 1
        whites = [kind.white or 0.0 for kind in survey.kinds]
        self.data_range_from_dtype_ = self.data_range is None and all(whites)
        known = self.data_range or (max(whites) if all(whites) else None)
        self.data_range_ = known and float(known)
        self._scale: dict[str, Any] | None = None
        if survey.table is not None:
            scale = settle_scale(Tones(*survey.table.T))
            self.data_range_, self._scale = scale.data_range, scale._asdict()

    def _survey_measurement(self) -> Measurement | None:
        return Measurement(tone_rows) if self.brightness and self.data_range is None else None

    def _own_reading(self) -> dict[str, object]:
        settings = super()._own_reading()
        keeps_bands = "normalization" not in settings
        return settings | {"keeps_bands": keeps_bands, "strips_margins": self.margins == "auto"}

    def _families(self) -> tuple[Family, ...]:
        scale: BrightnessScale | float | None = None
        if self.brightness or self._absolute_contrast:
            scale = BrightnessScale(**self._scale) if self._scale else self.data_range_
        octaves, directional = tuple(self.octaves_.tolist()), bool(self.directional)
        texture = Texture(octaves, self.measures_, directional, self._absolute_contrast, scale)
        structure = [Structure(octaves)] if self.extended else []
        colour = [Colour(octaves, self.n_bands_)] if self.n_bands_ > 1 else []
        return texture, *structure, *colour

    def _columns(self) -> list[Column]:
        return [column for family in self._families() for column in family.columns()]

    def _feature_names(self) -> list[str]:
        return [column.name for column in self._columns()]

    def _measurement(self) -> Measurement:
        return Measurement(_rows, self._families(), _scans)

    def _window_rows(
        self, stack: Stack, window: tuple[int, int], tops: np.ndarray, lefts: np.ndarray
    ) -> Iterator[np.ndarray]:
        """Yield the rows of a grid of windows on one picture, a strip at a time.

        ``tops`` and ``lefts`` are the windows' corners, in rising order. A strip is (top, left,
        column), and holds a row of NaN for a window that cannot be measured.
        """
        height = max(_WINDOWS_IN_A_STRIP // len(lefts), 1)
        strips = np.split(np.asarray(tops), range(height, len(tops), height))
        families = [
            f.window_rows(stack, window, strips, np.asarray(lefts)) for f in self._families()
        ]
        for parts in zip(*families, strict=True):
            rows = np.concatenate(parts, axis=-1)
            rows[np.isnan(rows).any(axis=-1)] = np.nan
            yield rows


def _scans(shape: tuple[int, ...], *families: Family) -> list[Scan]:
    return [scan for family in families for scan in family.scans(shape)]


def _rows(found: dict[Scan, list[Piece]], shape: tuple[int, ...], *families: Family) -> np.ndarray:
    return np.hstack([family.rows(found, shape) for family in families])


def _as_measures(measures: Any) -> tuple[str, ...]:
    if measures is None:
        return MEASURES
    names = [measures] if isinstance(measures, str) or not np.iterable(measures) else measures
    if isinstance(names, Collection):  # a generator would be spent by the first check
        known = tuple(name for name in MEASURES if any(name == str(given) for given in names))
        if known and len(known) == len(names):
            return known
    raise ValueError(f"measures must be None or distinct names among {MEASURES}; got {measures!r}")


def _as_octaves(octaves: Any) -> np.ndarray | None:
    if octaves is None:
        return None
    if not np.iterable(octaves):
        check_number(octaves, "octaves", 1, MAX_OCTAVES, whole=True)
        return np.arange(octaves)
    numbers = as_numbers(octaves, "octaves", 0, MAX_OCTAVES - 1, MAX_OCTAVES)
    if (numbers % 1).any():
        raise ValueError(f"octaves must be whole numbers; got {octaves!r}")
    return np.sort(numbers).astype(np.int64)


def _usual_band_count(survey: Survey) -> int:
    """Return the commonest number of bands, if most images have more than one."""
    counts = survey.band_counts()
    n_grey = counts.pop(1, 0)
    return max(sorted(counts), key=counts.__getitem__) if counts.total() > n_grey else 1
