"""The extension types that store tensors, recognised whether or not their makers are imported."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from daskops.columns.arrow.nested_types import is_list, storage_type
from daskops.kernels.ndarrays import PartialShape, Shape, merge_shapes

OWN_METADATA_KEY = b"daskops"
OWN_METADATA_VERSION = 1
_MOST_AXES = 30


class TensorType(NamedTuple):
    """How a row's shape is stored."""

    # "flat": one list in C order. "nested": a list level an axis.
    # "shaped": struct<data, shape>. "vector": Spark's dense or sparse struct.
    packing: str
    shape: PartialShape | None = None  # as stored, before the permutation
    permutation: Shape | None = None  # logical axis i is stored axis permutation[i]


def _canonical(packing: str, shape_key: str) -> Callable[[bytes], TensorType]:
    def parse(metadata: bytes) -> TensorType:
        options = json.loads(metadata or b"{}")
        return TensorType(packing, options.get(shape_key), options.get("permutation"))

    return parse


def _daft(metadata: bytes) -> TensorType | None:
    ((kind, arguments),) = json.loads(metadata).get("datatype", json.loads(metadata)).items()
    if kind == "Embedding":
        return None
    if kind == "FixedShapeImage":
        mode, height, width = arguments
        channels = len(re.sub(r"\d+F?$", "", mode))  # "RGB", "LA16", "RGBA32F"
        return TensorType("flat", (height, width, channels))
    if kind == "FixedShapeTensor":
        return TensorType("flat", arguments[1])
    if kind == "Tensor":
        return TensorType("shaped")
    raise ValueError(f"Daft's {kind} is not a dense tensor")


def _ray_fixed(metadata: bytes) -> TensorType:
    return TensorType("flat", json.loads(metadata))


def _hugging_face(metadata: bytes) -> TensorType:
    return TensorType("nested", json.loads(metadata)[0])


_EXTENSIONS: dict[str, Callable[[bytes], TensorType | None]] = {
    "arrow.fixed_shape_tensor": _canonical("flat", "shape"),
    "arrow.variable_shape_tensor": _canonical("shaped", "uniform_shape"),
    "ray.data.arrow_tensor": _ray_fixed,
    "ray.data.arrow_tensor_v2": _ray_fixed,
    "ray.data.arrow_variable_shaped_tensor": lambda _: TensorType("shaped"),
    "daft.super_extension": _daft,
    **{f"datasets.features.features.Array{n}DExtensionType": _hugging_face for n in range(2, 6)},
}


def extension_of(field: pa.Field) -> tuple[str, bytes]:
    if not isinstance(field.type, pa.BaseExtensionType):
        metadata = field.metadata or {}
        name = metadata.get(b"ARROW:extension:name", b"").decode(errors="replace")
        return name, metadata.get(b"ARROW:extension:metadata", b"")
    if isinstance(field.type, pa.ExtensionType):
        return field.type.extension_name, field.type.__arrow_ext_serialize__()
    # Types built into Arrow show their JSON only in a serialised schema.
    text = pa.schema([("", field.type)]).serialize().to_pybytes()
    match = re.search(rb'\{\s*"(shape|permutation|dim_names|uniform_shape)"[^\0]*\}', text)
    return field.type.extension_name, match[0] if match else b""


def own_metadata(element_shape: PartialShape, **notes: int) -> dict[bytes, bytes]:
    stated = {"version": OWN_METADATA_VERSION, "element_shape": element_shape, **notes}
    return {OWN_METADATA_KEY: json.dumps(stated).encode()}


def with_noted_size(field: pa.Field) -> pa.Field:
    """Large lists that `own_metadata` says were fixed-size ones, as those again."""
    if OWN_METADATA_KEY not in (field.metadata or {}) or not pa.types.is_large_list(field.type):
        return field
    size = json.loads(field.metadata[OWN_METADATA_KEY]).get("fixed_size")
    is_size = type(size) is int and 0 <= size < 2**31
    return pa.field(field.name, pa.list_(field.type.value_field, size)) if is_size else field


def with_shared_shape(field: pa.Field, other: pa.Field) -> pa.Field:
    """Without the sizes in its `own_metadata` that another file's does not state too."""
    stated, theirs = ((one.metadata or {}).get(OWN_METADATA_KEY) for one in (field, other))
    if stated is None or stated == theirs:
        return field
    metadata = {key: value for key, value in field.metadata.items() if key != OWN_METADATA_KEY}
    with suppress(ValueError, TypeError, LookupError):  # what is malformed says nothing
        shapes = (json.loads(text)["element_shape"] for text in (stated, theirs or b""))
        metadata |= own_metadata(tuple(a if a == b else None for a, b in zip(*shapes, strict=True)))
    return field.with_metadata(metadata)


def _own_type(metadata: bytes) -> TensorType:
    stated = json.loads(metadata)
    if stated["version"] > OWN_METADATA_VERSION:
        raise ValueError("it was written by a later release of daskops; upgrade to read it")
    return TensorType("nested", stated["element_shape"])


def _checked(tensor: TensorType) -> TensorType:
    def is_size(size: Any) -> bool:
        return (size is None and tensor.packing != "flat") or (type(size) is int and size >= 0)

    shape = None if tensor.shape is None else tuple(tensor.shape)
    if shape == () and tensor.packing == "flat":
        shape = (1,)  # a scalar a row
    order = tuple(tensor.permutation) if tensor.permutation else None
    if shape is None and tensor.packing == "shaped":
        shape = None if order is None else (None,) * len(order)
    elif not shape or not all(map(is_size, shape)) or math.prod(filter(None, shape)) >= 2**62:
        raise ValueError(f"its shape is {tensor.shape!r}")
    if order and shape and sorted(order) != list(range(len(shape))):
        raise ValueError(f"its permutation is {tensor.permutation!r}")
    return TensorType(tensor.packing, shape, None if order == tuple(sorted(order or ())) else order)


def tensor_type(field: pa.Field) -> TensorType | None:
    """What the field's metadata says of its shape, if anything. Only JSON is ever parsed."""
    storage = storage_type(field.type)
    if pa.types.is_struct(storage) and storage.names == ["type", "size", "indices", "values"]:
        return TensorType("vector", (None,))
    name, metadata = extension_of(field)
    parse = _EXTENSIONS.get(name)
    if parse is None and OWN_METADATA_KEY in (field.metadata or {}):
        name = "daskops"
        metadata = field.metadata[OWN_METADATA_KEY]
        parse = _own_type
    try:
        tensor = parse(metadata) if parse else None
        return tensor and _checked(tensor)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise TypeError(f"its {name} metadata cannot be used: {error}") from None


class ListLevels(NamedTuple):
    """A field, taken apart into its levels of lists and what is under them."""

    sizes: PartialShape
    """Each level's size, outermost first, where the type or the metadata fixes it."""
    items: pa.Field
    tensor: TensorType | None
    """That of the last level if it is flat, or of the items if they have shapes of their own."""


def list_levels_of(field: pa.Field, depth: int = 0) -> ListLevels:
    """A TypeError says why the metadata cannot be used. `depth` levels are around the field."""
    arrow_type, tensor = storage_type(field.type), tensor_type(field)
    if depth > _MOST_AXES:
        raise TypeError(f"it has more than {_MOST_AXES} levels of lists")
    if tensor and tensor.packing in ("shaped", "vector"):
        return ListLevels((), field, tensor)
    if not is_list(arrow_type):
        return ListLevels((), field, None)
    below = list_levels_of(arrow_type.value_field, depth + 1)
    sizes = (
        arrow_type.list_size if pa.types.is_fixed_size_list(arrow_type) else None,
        *below.sizes,
    )
    if tensor is None:
        return below._replace(sizes=sizes)
    is_flat, shape = tensor.packing == "flat", tensor.shape or ()
    stated = (math.prod(size or 0 for size in shape),) if is_flat else shape
    merged = None if below.tensor else merge_shapes(sizes, stated)
    if merged is None:
        raise TypeError(f"its metadata gives the shape {shape}, which its type cannot hold")
    return ListLevels(merged, below.items, tensor if is_flat else None)
