"""How classes present themselves: their public names and their shared documentation."""

from collections.abc import Callable
from inspect import cleandoc
from typing import TypeVar

C = TypeVar("C", bound=type)


def with_shared_doc(**passages: str) -> Callable[[C], C]:
    """Fill the ``{name}`` placeholders of a class's docstring."""

    def fill(cls: C) -> C:
        cls.__doc__ = cleandoc(cls.__doc__ or "")
        for name, passage in passages.items():
            cls.__doc__ = cls.__doc__.replace(f"{{{name}}}", passage)
        return cls

    return fill
