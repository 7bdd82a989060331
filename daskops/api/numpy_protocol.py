"""The NumPy functions that take lists. The modules of `daskops.api` fill this table."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_IMPLEMENTATIONS: dict[Callable[..., Any], Callable[..., Any]] = {}


def implements(*numpy_functions: Callable[..., Any]) -> Callable[[Function], Function]:
    def register(implementation: Function) -> Function:
        _IMPLEMENTATIONS.update(dict.fromkeys(numpy_functions, implementation))
        return implementation

    return register


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # an older NumPy does not tell those of its compiled functions
        return {}


def _without_defaults(
    function: Callable[..., Any], args: Sequence[Any], options: Mapping[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """A call's arguments, less the options that only spell out NumPy's defaults.

    No implementation takes `out`, so it and what follows it are passed by name.
    """
    parameters = _parameters(function)
    names = list(parameters)
    count = names.index("out") if "out" in names else len(args)
    defaults = {"out": None} | {name: parameters[name].default for name in names}

    def is_default(name: str, value: Any) -> bool:
        default = defaults.get(name, inspect.Parameter.empty)
        return value is default or (isinstance(value, str) and value == default)

    named = {**dict(zip(names[count:], args[count:])), **options}
    return args[:count], {
        name: option for name, option in named.items() if not is_default(name, option)
    }


def dispatch(function: Callable[..., Any], args: Sequence[Any], options: Mapping[str, Any]) -> Any:
    advice = "rows.map_rows(f) applies any function to each row"
    implementation = _IMPLEMENTATIONS.get(function)
    if implementation is None:
        if function in (np.unique, np.searchsorted):
            advice = f"rows.{function.__name__}() works within each row"
        raise TypeError(f"np.{function.__name__} does not take a TensorList; {advice}")
    args, options = _without_defaults(function, args, options)
    try:
        inspect.signature(implementation).bind(*args, **options)
    except TypeError as error:
        raise TypeError(
            f"np.{function.__name__} does not take these arguments with a TensorList ({error}); "
            f"{advice}"
        ) from None
    return implementation(*args, **options)
