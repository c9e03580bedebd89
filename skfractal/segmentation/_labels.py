"""Label images, whose numbers or colours stand for classes."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from math import prod

import numpy as np
from PIL import Image

from skfractal._images.arrays import as_array
from skfractal._images.collection import Images, as_sequence, as_stream, holds_rows
from skfractal._images.picture import as_path_or_bytes, is_file
from skfractal._raster import Raster
from skfractal.io._read import read_stored

MAX_CLASSES = 64
NONE = -1
"""Stands for a pixel with no label, and for the number or the colour that a mark lacks."""

Mark = tuple[int, int]
"""What a label image holds at a pixel: a number, a colour as 0xRRGGBB or, in a palette, both."""
Legend = dict[int, int]
"""The label of each colour."""

Names = Mapping[int, str] | Sequence[str]

_VOID = 255


class LabelImages:
    """The label images of y, which are read when they are asked for."""

    def __init__(self, y: Images, n_images: int, unlabelled: int, legend: Legend) -> None:
        if y is None:
            raise ValueError("FractalSegmenter requires y to be passed, but the target y is None")
        if is_file(y) or holds_rows(y):  # one label image, unless it has a row for each image
            rows = np.empty(0) if is_file(y) else as_array(y)
            self._items: Sequence = [*rows] if rows.shape[:1] == (n_images,) else []
        else:
            self._items = as_sequence(as_stream(y))
        if len(self._items) != n_images:
            found = f"got {len(self._items)}" if self._items else "pass one as [labels]"
            raise ValueError(f"y must be {n_images} label image(s), one for each image; {found}")
        self._unlabelled, self.legend = unlabelled, legend

    def count_marks(self, index: int, raster: Raster) -> dict[Mark, int]:
        """Count the visible pixels that each mark is on."""
        places, marks = _read_marks(self._items[index], raster, self._unlabelled)
        return dict(zip(marks, np.bincount(places[places != NONE]).tolist(), strict=True))

    def settle_legend(self, counts: list[dict[Mark, int]]) -> list[Counter[int]]:
        """Label colours by their index, if all files agree on one. Return the labels' counts."""
        marks = set().union(*counts)
        coloured = {(colour, number) for number, colour in marks if colour != NONE}
        self.legend = dict(coloured)
        if len(self.legend) < len(coloured) or NONE in self.legend.values():
            if any(number and colour == NONE for number, colour in marks):
                raise ValueError("Some label images hold colours and some numbers; save all alike")
            self.legend = {colour: colour for colour in self.legend}
        areas: list[Counter[int]] = [Counter() for _ in counts]
        for of_labels, of_marks in zip(areas, counts, strict=True):
            for mark, count in of_marks.items():
                of_labels[self._label(mark)] += count
            del of_labels[NONE]
        return areas

    def name_classes(self, labels: Collection[int], given: Names | None) -> dict[int, str]:
        """Return the name of each class, in rising order: as given, or its number or colour."""
        if isinstance(given, str) or not (given is None or np.iterable(given)):
            raise ValueError(f"class_names must be None, a dict or a sequence; got {given!r}")
        names = (
            given if isinstance(given, Mapping) else dict(enumerate([] if given is None else given))
        )
        by_colour = any(self.legend) and all(k == v for k, v in self.legend.items())
        own = {k: f"#{k:06x}" if by_colour else str(k) for k in without_void(labels, names)}
        return own | {k: str(name) for k, name in names.items() if k != self._unlabelled}

    def read(self, index: int, raster: Raster) -> np.ndarray:
        """Return the label of each pixel; NONE where there is none, or the image is masked."""
        places, marks = _read_marks(self._items[index], raster, self._unlabelled)
        return np.array([*map(self._label, marks), NONE], np.int64)[places]

    def _label(self, mark: Mark) -> int:
        number, colour = mark
        label = self.legend.get(colour, colour if number == NONE else number)
        return NONE if label == self._unlabelled else label


def check_classes(names: dict[int, str], labels: Collection[int], given: Names | None) -> None:
    """Refuse classes that cannot be learnt, and labels that the user's names leave out."""
    if unseen := [label for label in names if label not in labels]:
        raise ValueError(
            f"Class {unseen[0]!r} ({names[unseen[0]]}) is never labelled on a visible pixel, "
            "so it cannot be learnt; label some of it, or take it out of class_names"
        )
    named = names if given is None else given if isinstance(given, Mapping) else range(len(given))
    if unnamed := [label for label in names if label not in named]:
        raise ValueError(f"The label images hold {unnamed[0]}, which is not in class_names")
    if len(names) < 2:
        raise ValueError(
            "At least two classes must be labelled on visible pixels, but "
            + (f"only class {min(names)} is; label the background too" if names else "none is")
        )


def without_void(labels: Collection[int], named: Collection[int] = ()) -> list[int]:
    """Sort labels, less the 255 that VOC and LabelMe use for void beside classes 1, 2 and so on."""
    is_void = _VOID not in named and 0 < max(set(labels) - {_VOID}, default=0) < MAX_CLASSES
    kept = sorted(set(labels) - {_VOID} if is_void else set(labels))
    if len(kept) > MAX_CLASSES:
        raise ValueError(
            f"The label images hold {len(kept):,} different labels, which is past the limit "
            f"of {MAX_CLASSES} classes; number the classes, and not the objects"
        )
    return kept


def _read_marks(source: object, raster: Raster, unlabelled: int) -> tuple[np.ndarray, list[Mark]]:
    """Return which mark is on each pixel, or NONE, and the marks."""
    values, palette = _stored(source, raster.shape)
    bands, hidden = np.ma.getdata(values), np.ma.getmaskarray(values)[..., 0]
    if bands.shape[-1] in (2, 4):  # the last is alpha
        bands, hidden = bands[..., :-1], hidden | (bands[..., -1] == 0)
    is_colour = bands.shape[-1] == 3 and np.ptp(bands, axis=-1).any()
    numbers = raster.cropped_alike(_packed(bands) if is_colour else bands[..., 0])
    if numbers.shape != raster.shape:
        raise ValueError(f"it has shape {raster.shape}, but its label image has {numbers.shape}")
    known = ~(raster.cropped_alike(hidden) | raster.hidden() | np.isnan(numbers))
    if palette is None:  # what an index stands for is not known yet
        known &= numbers != np.int64(unlabelled)
    found = np.unique(numbers[known])
    whole = np.clip(found.astype(float), 0, 2**31 - 1).astype(int)
    if (odd := found[found != whole]).size:
        raise ValueError(
            f"labels must be whole numbers from 0, or {unlabelled} for unlabelled pixels; "
            f"got {odd[0]}"
        )
    places = np.where(known, np.searchsorted(found, numbers), NONE)
    _check_not_blended(places, whole)
    colours = np.full(len(whole), NONE)
    if is_colour:
        whole, colours = colours, whole
    elif palette is not None or bands.shape[-1] == 3:
        shown = (
            whole * 0x010101 if palette is None else _packed(palette.take(whole, 0, mode="clip"))
        )
        colours = shown if len(set(shown)) == len(shown) else colours
    return places, list(zip(whole.tolist(), colours.tolist(), strict=True))


def _stored(source: object, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the values as (height, width, bands), and any palette."""
    if is_file(source):
        return read_stored(as_path_or_bytes(source))
    palette = None
    if isinstance(source, Image.Image):
        entries, source = source.getpalette(), np.asarray(source)
        palette = np.array(entries, np.uint8).reshape(-1, 3) if entries else None
    values = as_array(source)
    if not values.ndim:
        raise ValueError("it has one label, not one for each pixel; see FractalClassifier")
    if values.dtype.kind not in "buif":
        raise ValueError(f"labels must be whole numbers, not {values.dtype}; see class_names")
    values = values.reshape(shape) if values.shape == (prod(shape),) else values
    has_bands = values.ndim == 3 and values.shape[2] <= 4
    return values if has_bands else values[..., np.newaxis], palette


def _packed(colours: np.ndarray) -> np.ndarray:
    """Turn red, green and blue into 0xRRGGBB."""
    colours = colours >> 8 if colours.dtype == np.uint16 else colours
    if colours.dtype.kind == "f" or colours.min(initial=0) < 0 or colours.max(initial=0) > 255:
        raise ValueError("its label image is in colour, which must be whole numbers up to 255")
    return colours.astype(np.int32) @ np.array([2**16, 2**8, 1], np.int32)


def _check_not_blended(places: np.ndarray, found: np.ndarray) -> None:
    """Refuse several labels that lie only in fringes, as after resizing or with a soft brush."""
    if len(found) < 4 or found[-1] < MAX_CLASSES:
        return
    here, beside = places[:-1, :-1], (places[1:, :-1], places[:-1, 1:])
    on_edge = np.any([(other != here) & (other != NONE) for other in beside], axis=0)
    edges, areas = (
        np.bincount(part.ravel() + 1, minlength=len(found) + 1)[1:]
        for part in (here[on_edge], here)
    )
    if np.sum(edges > 0.7 * areas) >= 3:
        raise ValueError(
            f"its label image has {len(found):,} different values, of which many lie only along "
            "edges; resize labels by nearest neighbour, and paint them with a hard brush"
        )
