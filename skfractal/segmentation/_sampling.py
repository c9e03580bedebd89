"""Which labelled pixels the segmenter is trained on."""

import numpy as np

_SAMPLE_SIZES = 8_000, 60_000
_DRAWS_PER_PIXEL = 4
_EVENNESS = 0.6
"""A class's share of the sample goes as this power of its pixels, so that rare ones are learnt."""


def count_draws(counts: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Decide how many pixels to draw of each (image, class), given how many are labelled."""
    totals = counts.sum(axis=0)
    size = np.clip(_DRAWS_PER_PIXEL * totals.sum(), *_SAMPLE_SIZES)
    sizes = np.ceil(size * totals**_EVENNESS / np.sum(totals**_EVENNESS)).astype(int)
    shares = (counts / totals).T
    return np.array([random.multinomial(*pair) for pair in zip(sizes, shares, strict=True)]).T


def draw_pixels(
    places: np.ndarray,
    labels: np.ndarray,
    classes: np.ndarray,
    sizes: np.ndarray,
    seed: list[int],
) -> tuple[np.ndarray, np.ndarray]:
    """Return the places of the pixels that are drawn, and the numbers of their classes."""
    generator = np.random.default_rng(seed)
    drawn = [generator.choice(places[labels == c], n) for c, n in zip(classes, sizes, strict=True)]
    return np.concatenate(drawn), np.repeat(np.arange(len(classes)), sizes)
