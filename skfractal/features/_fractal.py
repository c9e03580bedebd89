"""Multifractal statistics of an image's edges, ridges and spots: the features that predict."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from skfractal._images.measuring import Measurement
from skfractal._kernels.stack import Stack
from skfractal._kernels.texture.blocks import MEASURES
from skfractal._kernels.texture.colour import DEAD_ZONE, has_visible_colour
from skfractal._kernels.texture.octaves import check_room, pixel_size, side_needed
from skfractal._kernels.texture.pooling import Rectangles, Windows
from skfractal._kernels.texture.scan import Mended, ScanSettings
from skfractal._kernels.tones import Tones
from skfractal._parameters import as_numbers, check_choice, check_number
from skfractal.features._base import FeatureExtractor, changed_copy, with_base_parameters
from skfractal.features._brightness_scale import BrightnessScale, settle_scale, tone_rows
from skfractal.features._feature_set import Column, FeatureSet, catalogue
from skfractal.features._survey import Survey

Margins = Literal["auto", "keep"]

HotPixelChoice = Literal["mend", "keep"]

MAX_OCTAVES = 12

_REPAIRS = {"mend": "gradual", "keep": None}
_USUAL_OCTAVES = 5
_ROOMY_SIDE = 24  # an octave with fewer pixels a side adds more noise than it tells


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
    ``o0_hot_pixels``, ``o0_dead_pixels``
        How far the bright or dark spots' strength lies in a few pixels, counting those that
        ``hot_pixels="mend"`` keeps out of every other column.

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
        Whether to describe colour, or any other bands, if any training image has them. Bands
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
    hot_pixels : {"mend", "keep"}, default="mend"
        Whether a lone pixel outside the image's ordinary range is measured as the median of its
        neighbours, and counted in a column of its own. :func:`~skfractal.inspection.find_repairs`
        shows which these are. "mend" also rids a mask of the ripples that JPEG leaves on it, and
        "keep" measures every pixel as it is.
    {base_parameters}

    Attributes
    ----------
    measures_ : tuple of str
        The measures in force, in the order above.
    octaves_ : ndarray of int
        The octaves in force. Octaves 0 to 4 need images of 20, 20, 40, 48 and 96 pixels a side.
    columns_ : tuple of str
        The names of the columns that it makes.
    least_side_ : int
        The side of the smallest image that it can measure.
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
    hot_pixels: HotPixelChoice = "mend"

    @property
    def least_side_(self) -> int:
        """The side of the smallest image that the fitted extractor can measure."""
        return side_needed(int(self.octaves_[-1]))

    def describe_columns(self) -> list[Column]:
        """Return each column's ``name``, ``measures``, and ``scale`` in pixels or None."""
        return self._feature_set().columns()

    def for_window(self, side: int) -> Self:
        """Return a fitted copy that keeps only the octaves with room in a window of this side."""
        check_room((side, side), int(self.octaves_[0]), "the window")
        octaves = [k for k in self.octaves_.tolist() if side_needed(k) <= side]
        smaller = changed_copy(self, octaves_=np.array(octaves))
        smaller.columns_ = tuple(column.name for column in smaller.describe_columns())
        return smaller

    def region_rows(self, stack: Stack, regions: Rectangles) -> Iterator[np.ndarray]:
        """Yield the rows of a grid of regions in one image, for this package's maps.

        Each result is (top, left, column) for a few more rows of the grid. A region in which too
        little is visible has a row of NaN. Users should call :func:`~skfractal.feature_map`.
        """
        if isinstance(regions, Windows):
            check_room(tuple(map(int, regions.shape)), int(self.octaves_[-1]), "the window")
        return self._feature_set().region_rows(stack, regions)

    def hot_pixel_shares(self, stack: Stack) -> np.ndarray:
        """Return how far each pixel is mended: up to 1 if it is hot, and down to −1 if dead."""
        repair = getattr(self, "_repair", _REPAIRS[self.hot_pixels])
        hot = Mended(stack, ScanSettings((0,), repair)).hot
        shares = np.zeros((len(stack.pixels), *stack.shape))
        shares[hot.places] = hot.shares
        return shares

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name in ("directional", "brightness", "colour", "extended"):
            check_choice(getattr(self, name), name, (False, True))
        check_number(self.data_range, "data_range", 0, exclusive=True, optional=True)
        check_choice(self.margins, "margins", get_args(Margins))
        check_choice(self.hot_pixels, "hot_pixels", get_args(HotPixelChoice))
        _as_measures(self.measures)
        _as_octaves(self.octaves)

    def _settle(self, survey: Survey) -> None:
        assert survey.table is not None
        band_counts, *tones = survey.table.T
        self.measures_ = _as_measures(self.measures)
        roomy, given = _octaves_that_fit(survey.shortest_side), _as_octaves(self.octaves)
        self.octaves_ = roomy if given is None else given
        self._scanned = shared_octaves(self.octaves_[0], max(self.octaves_[-1], roomy[-1]))
        counts = Counter(int(count) for count in band_counts if count > 1)
        self.n_bands_ = max(sorted(counts), key=counts.__getitem__, default=1)
        self._repair = _REPAIRS[self.hot_pixels]
        self._absolute_contrast, self._dead_zone = False, DEAD_ZONE
        self.columns_ = tuple(self._wanted_columns())

        whites = [kind.white or 0.0 for kind in survey.kinds]
        self.data_range_from_dtype_ = self.data_range is None and all(whites)
        known = self.data_range or (max(whites) if all(whites) else None)
        self.data_range_ = known and float(known)
        self._scale = None
        if tones:
            scale = settle_scale(Tones(*tones))
            self.data_range_, self._scale = scale.data_range, scale._asdict()

    def _wanted_columns(self) -> Iterator[str]:
        unwanted = ("_vertical", "_diagonal") * (not self.directional)
        unwanted += ("_hot_pixels", "_dead_pixels") * (self.hot_pixels == "keep")
        has_family = {"brightness": self.brightness, "structure": self.extended}
        for column in catalogue(tuple(self.octaves_.tolist()), self.measures_, self.n_bands_):
            if has_family.get(column.family, True) and not column.name.endswith(unwanted):
                yield column.name

    def _survey_measurement(self) -> Measurement:
        return Measurement(_survey_rows, (self.colour, self.brightness and self.data_range is None))

    def _own_reading(self) -> dict[str, object]:
        settings = super()._own_reading()
        keeps_bands = "normalization" not in settings
        return settings | {"keeps_bands": keeps_bands, "strips_margins": self.margins == "auto"}

    def _feature_set(self) -> FeatureSet:
        white: BrightnessScale | float | None = None
        if self._absolute_contrast or "tone" in self.columns_:
            white = BrightnessScale(**self._scale) if self._scale else self.data_range_
        octaves = tuple(self.octaves_.tolist())
        made = self.columns_, octaves, self._scanned, self.measures_, self.n_bands_
        return FeatureSet(*made, self._repair, white, self._absolute_contrast, self._dead_zone)

    def _feature_names(self) -> list[str]:
        return list(self.columns_)

    def _measurement(self) -> Measurement:
        return self._feature_set().measurement()


def shared_octaves(finest: int, coarsest: int) -> tuple[int, ...]:
    """Return a run of octaves to scan, from 0, 2 or 4, so that few scans serve a whole search."""
    return tuple(range(0 if finest < 2 else 2 if finest < _USUAL_OCTAVES else 4, coarsest + 1))


def _octaves_that_fit(side: int) -> np.ndarray:
    n_roomy = sum(side >= _ROOMY_SIDE * pixel_size(k) for k in range(_USUAL_OCTAVES))
    return np.arange(max(n_roomy, 2))


def _survey_rows(stack: Stack, colour: bool, needs_tones: bool) -> np.ndarray:
    """Return how many bands of each image are worth describing, and then any ``Tones``."""
    is_coloured = has_visible_colour(stack) if colour else np.zeros(len(stack.pixels), bool)
    n_bands = np.where(is_coloured, stack.n_bands, 1)[:, np.newaxis]
    return np.hstack([n_bands, tone_rows(stack)]) if needs_tones else n_bands


def _as_measures(measures: Sequence[str] | None) -> tuple[str, ...]:
    if measures is None:
        return MEASURES
    names = [measures] if isinstance(measures, str) or not np.iterable(measures) else measures
    if isinstance(names, Collection):  # a generator would be spent by the first check
        known = tuple(name for name in MEASURES if any(name == str(given) for given in names))
        if known and len(known) == len(names):
            return known
    raise ValueError(f"measures must be None or distinct names among {MEASURES}; got {measures!r}")


def _as_octaves(octaves: ArrayLike | None) -> np.ndarray | None:
    if octaves is None:
        return None
    if not np.iterable(octaves):
        check_number(octaves, "octaves", 1, MAX_OCTAVES, whole=True)
        return np.arange(np.asarray(octaves).item())
    numbers = as_numbers(octaves, "octaves", 0, MAX_OCTAVES - 1, MAX_OCTAVES)
    if (numbers % 1).any():
        raise ValueError(f"octaves must be whole numbers; got {octaves!r}")
    return np.sort(numbers).astype(np.int64)
