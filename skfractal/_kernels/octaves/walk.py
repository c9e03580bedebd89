"""Walk part of an image octave by octave, and pool the sums of its blocks."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from skfractal._kernels.octaves.blocks import (
    BLOCK,
    MARGIN,
    N_BLOCK_SUMS,
    N_BOX_SUMS,
    N_CARRIED,
    N_SHAPES,
    SPARE_COLUMNS,
    SURROUNDINGS,
    measure_blocks,
    measure_large_boxes,
)
from skfractal._kernels.octaves.surfaces import Level, Stretch
from skfractal._kernels.stack import Stack

N_SUMS = N_BLOCK_SUMS + 2 * N_BOX_SUMS
"""The sums of an octave: those of its blocks, then those of two larger sizes of box."""

NO_TOTALS = np.empty((0,) * 4, np.float32)


class Pool(Protocol):
    """Says which blocks are added together: those of a tile, or in or outside each window."""

    part: tuple[slice, slice]
    """The rows and columns of pixels that are needed."""

    def blocks(self, add: Callable[..., None], level: Level, size: int, out: np.ndarray) -> None:
        """Call ``add``, which is ``measure_blocks`` with all its arguments before ``totals``."""

    def __call__(
        self, add: Callable[..., None], level: Level, size: int, overhang: int, out: np.ndarray
    ) -> None:
        """Run a kernel on a level whose pixels have a given size, and put its sums in ``out``.

        What the kernel sums at a block reaches ``overhang`` blocks further down and across.
        """


def pixel_size(octave: int) -> int:
    """Return the side of an octave's pixel. Octaves 0 and 1 differ only in smoothing."""
    return 2 ** max(octave - 1, 0)


def boxes(octave: int) -> tuple[int, ...]:
    """Return the sides of the boxes that are compared with those of twice the side."""
    return (1, 2, 4, 8) if octave < 3 else (1, 2, 4)  # coarse octaves hold too few large boxes


def side_needed(octave: int) -> int:
    """Return the least side of an image in which the octave has room for its largest box."""
    return pixel_size(octave) * (2 * boxes(octave)[-1] + 2 * MARGIN)


def check_room(shape: tuple[int, ...], octave: int, subject: str = "its shape") -> None:
    """Refuse a shape that is too small for the octave."""
    side = side_needed(octave)
    if min(shape) < side:
        advice = "; fit on images as small as this, or ask for fewer octaves"
        raise ValueError(
            f"{subject} is {shape}, and octave {octave} needs at least {side} × {side}"
            + (advice if min(shape) >= side_needed(0) else "")
        )


def has_finer(octave: int, octaves: Sequence[int]) -> bool:
    """Tell whether the octave is compared with one whose pixels are half its size."""
    return octave > 1 and octave - 1 in octaves


def with_surroundings(start: int, stop: int, coarsest: int) -> slice:
    """Widen a run of pixels until its blocks are measured as they are in the whole image."""
    block = BLOCK * pixel_size(coarsest)
    reach = SURROUNDINGS + 1  # one more block for filling gaps
    # Blocks begin after the margin, and the largest boxes reach one further than backgrounds do.
    return slice(max(start // block - reach, 0) * block, (-(-stop // block) + reach + 2) * block)


def levels(stack: Stack, stretch: Stretch, octaves: Sequence[int]) -> Iterator[Level]:
    """Yield the level of each octave. They must be in rising order."""
    level = Level.finest(stack, stretch)
    for octave in range(octaves[-1] + 1):
        if octave > 1:
            level = level.coarser()
        if octave in octaves:
            yield level


def pool_octaves(
    stack: Stack, stretch: Stretch, octaves: Sequence[int], pool: Pool, out: np.ndarray
) -> None:
    """Put the sums into ``out``, whose first axes are the octaves and their N_SUMS sums."""
    walk = levels(stack_part(stack, (slice(None), *pool.part)), stretch, octaves)
    carried = np.empty((0,) * 5, np.float32)
    for octave, level, sums in zip(octaves, walk, out, strict=True):
        finer, size = carried, pixel_size(octave)
        next_needs_it = octave + 1 in octaves and has_finer(octave + 1, octaves)
        carried, roots = outputs_for(level, carry=next_needs_it)
        surfaces = level.filled, level.unfilled, int(octave > 0), level.block_means
        add = partial(measure_blocks, *surfaces, finer, carried, roots, None)
        pool.blocks(add, level, size, sums[:N_BLOCK_SUMS])
        for index, side in enumerate(r // BLOCK for r in boxes(octave) if r >= BLOCK):
            add = partial(measure_large_boxes, roots, roots if level.masked else None, side)
            first = N_BLOCK_SUMS + index * N_BOX_SUMS
            pool(add, level, size, 2 * side - 1, sums[first : first + N_BOX_SUMS])


def outputs_for(level: Level, carry: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return room for the ``carried`` and ``roots`` of ``measure_blocks``."""
    count, rows, columns = len(level.filled), level.n_rows, level.n_columns + SPARE_COLUMNS
    carried = np.empty((count, N_CARRIED * carry, 2 * rows, 2, columns), np.float32)
    return carried, np.empty((count, rows, N_SHAPES + 1, columns), np.float32)


def stack_part(stack: Stack, index: tuple) -> Stack:
    """Index the pixels and the mask alike."""
    visible = None if stack.visible is None else stack.visible[index]
    return stack._replace(pixels=stack.pixels[index], visible=visible)
