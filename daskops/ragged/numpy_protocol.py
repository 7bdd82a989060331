"""The NumPy functions that take lists. The modules of `daskops.ops` fill this table."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_IMPLEMENTATIONS: dict[Callable[..., Any], Callable[..., Any]] = {}


def implements(*numpy_functions: Callable[..., Any]) -> Callable[[Function], Function]:
    def register(implementation: Function) -> Function:
        _IMPLEMENTATIONS.update(dict.fromkeys(numpy_functions, implementation))
        return implementation

    return register


def dispatch(function: Callable[..., Any], args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    advice = "rows.map_rows(f) applies any function to each row"
    implementation = _IMPLEMENTATIONS.get(function)
    if implementation is None:
        raise TypeError(f"np.{function.__name__} does not take a TensorList; {advice}")
    options = {name: own for name, own in options.items() if name != "out" or own is not None}
    try:
        inspect.signature(implementation).bind(*args, **options)
    except TypeError as error:
        raise TypeError(
            f"np.{function.__name__} does not take these arguments with a TensorList ({error}); "
            f"{advice}"
        ) from None
    return implementation(*args, **options)
