"""Measure parts of a stack by themselves: a few images at a time, or those that are alike."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

import numpy as np

from skfractal._kernels.stack import Stack, frozen

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")
Part = slice | np.ndarray


def select(stack: Stack, part: Part) -> Stack:
    """Return some images of a stack."""
    if isinstance(part, slice) and len(stack.pixels[part]) == len(stack.pixels):
        return stack
    visible = None if stack.visible is None else frozen(stack.visible[part])
    return stack._replace(pixels=frozen(stack.pixels[part]), visible=visible)


def slices(n_images: int, n_at_once: float) -> list[slice]:
    """Take a few images at a time, so that working memory stays in the processor's cache."""
    step = max(1, int(n_at_once))
    return [slice(start, start + step) for start in range(0, n_images, step)]


def group_by_key(items: Sequence[Item], keys: Sequence[Key]) -> dict[Key, list[Item]]:
    """Return the items that go with each key."""
    if keys and keys.count(keys[0]) == len(keys):  # the usual case, which needs no hashing
        return {keys[0]: list(items)}
    groups = defaultdict(list)
    for item, key in zip(items, keys, strict=True):
        groups[key].append(item)
    return groups


def in_groups(keys: Sequence[Key], measure: Callable[[Part, Key], np.ndarray]) -> np.ndarray:
    """Return a row for each image, measuring together those that have equal keys."""
    groups = group_by_key(range(len(keys)), keys)
    if len(groups) == 1:
        return measure(slice(None), keys[0])
    rows = [measure(np.array(part), key) for key, part in groups.items()]
    return np.concatenate(rows)[np.concatenate(list(groups.values())).argsort()]
