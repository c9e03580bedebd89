"""Measure parts of a stack by themselves: a few images at a time, or those that are alike."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from skfractal._kernels.stack import Stack, Unmeasurable, frozen

Key = TypeVar("Key", bound=Hashable)
Part = slice | np.ndarray


def select(stack: Stack, part: Part) -> Stack:
    """Return some images of a stack."""
    if isinstance(part, slice) and len(stack.pixels[part]) == len(stack.pixels):
        return stack
    visible = None if stack.visible is None else frozen(stack.visible[part])
    return stack._replace(pixels=frozen(stack.pixels[part]), visible=visible)


def in_chunks(n_images: int, n_at_once: float, measure: Callable[[slice], Any]) -> list[Any]:
    """Measure a few images at a time, so that working memory stays in the processor's cache."""
    step = max(1, int(n_at_once))
    return [measure_part(n_images, slice(i, i + step), measure) for i in range(0, n_images, step)]


def group_by_key(indices: Sequence[int], keys: Sequence[Key]) -> dict[Key, list[int]]:
    """Return the indices that go with each key."""
    if keys.count(keys[0]) == len(keys):  # the usual case, which needs no hashing
        return {keys[0]: list(indices)}
    groups = defaultdict(list)
    for index, key in zip(indices, keys, strict=True):
        groups[key].append(index)
    return groups


def in_groups(keys: Sequence[Key], measure: Callable[[Part, Key], np.ndarray]) -> np.ndarray:
    """Return a row for each image, measuring together those that have equal keys."""
    groups = group_by_key(range(len(keys)), keys)
    if len(groups) == 1:
        return measure(slice(None), keys[0])
    rows = [measure_part(len(keys), np.array(part), measure, key) for key, part in groups.items()]
    return np.concatenate(rows)[np.concatenate(list(groups.values())).argsort()]


def measure_part(n_images: int, part: Part, measure: Callable[..., Any], *arguments: Any) -> Any:
    """Report the faults of a part by their places among all the images."""
    try:
        return measure(part, *arguments)
    except Unmeasurable as error:
        at_fault = np.zeros(n_images, bool)
        at_fault[part] = True if error.at_fault is None else error.at_fault
        raise Unmeasurable(str(error), at_fault) from None
