"""Tell whether a graph that a user made is sure to give the same rows each time.

The functions of Dask, NumPy, pandas, pyarrow and daskops are. The exceptions among them are random
numbers, and a DataFrame's shuffle, whose rows come in the order that they arrive. Nothing is known
of any other function, or of the task behind a future.
"""

import io
import pickle
import weakref
from collections import defaultdict
from collections.abc import Iterable, Mapping
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np
from dask.highlevelgraph import HighLevelGraph, Layer
from dask.utils import methodcaller

from daskops.graph.streams import stream_of

_LIBRARIES = {"dask", "daskops", "numpy", "pandas", "pyarrow", "xarray"}
_PLUMBING = {"builtins", "copyreg", "functools", "operator", "_operator", "toolz", "cytoolz"}
# Any other library's object may run its own code when it is indexed, or its methods are called.
_DATA = _LIBRARIES | {"collections", "datetime", "decimal", "dateutil", "fsspec", "h5py", "pathlib"}
_DATA |= {"pytz", "re", "s3fs", "scipy", "sparse", "uuid", "zarr", "zoneinfo"}
_GENERATORS = np.random.Generator, np.random.BitGenerator, np.random.RandomState

# The layers of what we have persisted. Like those of our streams, they need no inspection.
TRUSTED: weakref.WeakValueDictionary[str, Layer] = weakref.WeakValueDictionary()


def is_shuffle(module: str) -> bool:
    return "shuffle" in module and module.startswith(("dask.dataframe", "distributed"))


def has_shuffle(steps: Mapping[str, set[str]]) -> bool:
    return any(is_shuffle(module) for suspects in steps.values() for module in suspects)


def _repeats(module: str, name: object) -> bool:
    is_random = module.startswith("numpy.random") or name == "sample"
    # Our tasks for rows that do not repeat may have been copied into a DataFrame's graph.
    is_exception = is_random or is_shuffle(module) or module == "daskops.graph.kept_streams"
    return module.partition(".")[0] in _LIBRARIES | _PLUMBING and not is_exception


def _module_of(value: object) -> str:
    if isinstance(value, FunctionType):  # its `__module__` may be that of a function that it wraps
        return str(value.__globals__.get("__name__"))
    is_named = isinstance(value, type | BuiltinFunctionType | MethodType)
    return str((value if is_named else type(value)).__module__)


def _name_of(value: object) -> object:
    return value.method if isinstance(value, methodcaller) else getattr(value, "__name__", None)


class _Inspector(pickle.Pickler):
    """Pickling reaches every function in a task, however it is wrapped. Data is left out."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.suspects: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        module = _module_of(value)
        library = module.partition(".")[0]
        is_data = library in _DATA and not callable(value) and not isinstance(value, _GENERATORS)
        inside: Iterable[object] = ()
        if not is_data and not _repeats(module, _name_of(value)):
            self.suspects.add(module)
        elif isinstance(value, FunctionType):
            inside = [cell.cell_contents for cell in value.__closure__ or ()]
        elif isinstance(value, MethodType):
            inside = [value.__self__]
        elif isinstance(value, tuple):
            inside = value
        elif (
            isinstance(value, type)
            or library == "dask"
            or (callable(value) and library != "daskops")
        ):
            return NotImplemented
        return tuple, (list(inside),)


def suspects_in(value: object) -> set[str]:
    """The modules of whatever in some tasks may not repeat."""
    inspector = _Inspector()
    try:
        inspector.dump(value)
    except Exception:  # what cannot be looked into is not known to repeat
        inspector.suspects.add(type(value).__module__)
    return inspector.suspects


def unrepeatable_steps(graph: HighLevelGraph) -> dict[str, set[str]]:
    """The name of each step that may not repeat, with its suspects."""
    by_step: dict[str, set[str]] = defaultdict(set)
    waiting = list(set(graph.layers).difference(*graph.dependencies.values()))
    seen = set(waiting)
    while waiting:
        name = waiting.pop()
        if TRUSTED.get(name) is (layer := graph.layers[name]) or stream_of(layer):
            continue
        waiting += (new := graph.dependencies[name] - seen)
        seen |= new
        # One layer may hold all the steps of a DataFrame, which only their keys tell apart.
        for key, tasks in layer.items() if layer.is_materialized() else [(name, layer)]:
            if suspects := suspects_in(tasks):
                by_step[str(key[0] if isinstance(key, tuple) else key)] |= suspects
    return dict(by_step)
