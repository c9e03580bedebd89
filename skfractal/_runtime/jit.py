"""The one way that pixel loops are compiled, and their machine code kept on disk.

numba takes longer to import than all the rest, so it waits until a kernel is first called. With
NUMBA_BOUNDSCHECK=1 every index is checked, and with NUMBA_DISABLE_JIT=1 kernels run as Python.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial, update_wrapper
from inspect import isclass, isfunction, ismodule, unwrap
from pickle import UnpicklingError
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import xxhash

from skfractal._runtime import lock_that_survives_fork

_COMPILING = lock_that_survives_fork()  # a fork does not wait for numba's own lock


def kernel(function: Callable[..., object] | None = None, **options: object) -> Any:
    """Compile a function, when first called, to run without the GIL; ``options`` go to numba."""
    return partial(Kernel, options=options) if function is None else Kernel(function, options)


def intrinsic(define: Callable[..., object]) -> Callable[[Callable[..., object]], "Kernel"]:
    """Compile a function as the instructions of ``define``, a numba ``intrinsic``.

    The function's own body says what they do, and runs where numba is switched off.
    """
    return partial(Kernel, options={}, define=define)


class Kernel:
    """A function that Python and other kernels can call as machine code."""

    def __init__(
        self, function: Any, options: dict[str, object], define: Callable[..., object] | None = None
    ) -> None:
        update_wrapper(self, function)
        self.function, self._define = function, define
        self._options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
        self._for_python: Any = None
        self._for_kernels: object = None

    def __call__(self, *arguments: object) -> Any:
        try:
            return (self._for_python or self._start())(*arguments)
        except SystemError as error:
            # This is what numba makes of Ctrl-C, and a search would take it for a failed fit.
            cause: BaseException = error
            while cause.__cause__ is not None:
                cause = cause.__cause__
            raise cause from None

    @property
    def _numba_type_(self) -> object:
        """What other kernels call. It has no way in from Python, which is slow to compile."""
        import numba

        jit = numba.njit(**self._options, no_cpython_wrapper=True)
        self._for_kernels = self._for_kernels or jit(self._entry())
        return numba.typeof(self._for_kernels)

    def _start(self) -> Callable[..., object]:
        """Make the dispatcher, which picks the machine code for the types of the arguments."""
        with _COMPILING:
            import numba

            dispatcher = numba.njit(self._entry())
            if isfunction(dispatcher):  # numba is off; compiled code overflows without a word
                scope = self.function.__globals__ | {"range": _range_as_compiled}
                plain = FunctionType(
                    self.function.__code__, scope, None, self.function.__defaults__
                )
                dispatcher = np.errstate(all="ignore")(plain)
            dispatcher.compile = self._add_signature
            self._for_python = self._for_python or dispatcher
        return self._for_python

    def _add_signature(self, signature: tuple[object, ...]) -> object:
        """Load or compile the code for new argument types, and return its entry point."""
        with _COMPILING:
            if signature not in self._for_python.overloads:
                self._for_python.add_overload(self._load_or_compile(signature))
        return self._for_python.overloads[signature].entry_point

    def _load_or_compile(self, signature: tuple[object, ...]) -> object:
        """Name the files after everything that the code depends on.

        numba by itself would miss changes outside a kernel's own file. It also numbers the files
        of one name without a lock, so that two processes could swap the code for two dtypes.
        """
        import numba

        machine = self._for_python.targetctx.codegen().magic_tuple(), numba.__version__
        checked = self._for_python.targetctx.enable_boundscheck
        ingredients = _describe(self, set()), list(map(str, signature)), machine, checked
        digest = xxhash.xxh3_64_hexdigest(repr(ingredients).encode())
        jit = partial(numba.njit, **self._options)
        entry = self._entry(suffix=digest)
        compiled = jit(entry)
        with suppress(RuntimeError, OSError, EOFError, UnpicklingError):  # no room, or damage
            compiled.enable_caching()
            compiled.compile(signature)
        if not compiled.overloads:
            compiled = jit([signature])(entry)
        return compiled.overloads[signature]

    def _entry(self, suffix: str = "") -> FunctionType:
        """Return a copy of the function for numba to compile, with a suffix to its name."""
        from numba.extending import intrinsic

        if self._define is None:
            function, scope = self.function, self.function.__globals__
        else:
            function, scope = _forward, {"__name__": __name__, "callee": intrinsic(self._define)}
        entry = FunctionType(function.__code__, scope, argdefs=function.__defaults__)
        entry.__qualname__ = f"{self.function.__name__}_{suffix}"
        return entry


def _range_as_compiled(*bounds: int) -> Iterable:
    """Count in uint64 up to a uint64, as numba does. In NumPy 1, int plus uint64 is a float."""
    return map(np.uint64, range(*bounds)) if type(bounds[-1]) is np.uint64 else range(*bounds)


def _forward(*arguments: object) -> object:
    return callee(*arguments)  # type: ignore[name-defined]  # noqa: F821 - see Kernel._entry


def _describe(value: Any, seen: set[int]) -> object:
    """Describe a function by its bytecode, and by the constants and helpers that it names."""
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, dict):
        return _describe(list(value.items()), seen)
    if isinstance(value, list | tuple):
        return [_describe(part, seen) for part in value]
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _describe(value.co_consts, seen)
    if id(value) not in seen and _is_ours(value):
        seen.add(id(value))
        if isinstance(value, Kernel):
            return _describe([value.function, value._define, value._options], seen)
        if isclass(value):
            members = [x for name, x in vars(value).items() if isfunction(x) or name == "_fields"]
            return _describe(members, seen)
        if isfunction(function := unwrap(value)):
            scopes = [function.__globals__]
            scopes += [vars(x) for x in scopes[0].values() if ismodule(x) and _is_ours(x)]
            named = [scope.get(name) for name in _names(function.__code__) for scope in scopes]
            return _describe([function.__code__, function.__defaults__, named], seen)
    return re.sub(r" at 0x\w+| from '.*'", "", repr(value))  # less its address or its file


def _is_ours(value: object) -> bool:
    home = value.__name__ if ismodule(value) else getattr(value, "__module__", None)
    return str(home).startswith("skfractal.")


def _names(code: CodeType) -> list[str]:
    inner = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return sum(inner, list(code.co_names))
