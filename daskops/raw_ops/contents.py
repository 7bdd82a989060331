"""What TensorFlow keeps in a list, and the checks that every op makes against it."""

from dataclasses import dataclass, replace

from daskops.kernels.ndarrays import DType, PartialShape
from daskops.plan.frame import Frame
from daskops.raw_ops import element_runs
from daskops.raw_ops.elements import Elements, Mixed
from daskops.raw_ops.tensorflow_arguments import DTypeArgument, as_dtype, narrowed


@dataclass(frozen=True)
class Contents:
    dtype: DType
    declared: PartialShape | None
    """The shape that every element must fit. None if not even the rank is fixed."""
    elements: Elements
    most_elements: int | None = None

    @classmethod
    def of_frame(cls, frame: Frame) -> "Contents":
        held = frame.list_type
        if held.ragged_rank > 1:
            raise ValueError(
                f"raw_ops takes lists of tensors, and this list is ragged at {held.ragged_rank} "
                "levels; its .values has one level fewer"
            )
        run = element_runs.of_frame(frame, held.element_shape)
        if not held.leaf.has_shape:
            return cls(held.dtype, None, Elements.of([element_runs.unset(run.size)]))
        return cls(held.dtype, held.element_shape, Elements.of([run]))

    @property
    def size(self) -> int:
        return self.elements.size

    def holding(self, elements: Elements) -> "Contents":
        return replace(self, elements=elements)

    def check_dtype(self, element_dtype: DTypeArgument) -> None:
        if (wanted := as_dtype(element_dtype)) != self.dtype:
            raise TypeError(f"element_dtype is {wanted}, and the list is {self.dtype}")

    def check_new(self, dtype: DType, shape: PartialShape | None) -> None:
        """Whether such elements may be put in."""
        if dtype != self.dtype:
            raise TypeError(
                f"the new element is {dtype}, and the list is {self.dtype}. Nothing is cast, and "
                "Python's numbers are read as float32 or int32"
            )
        narrowed(self.declared, shape)

    def check_room(self, size: int) -> None:
        if self.most_elements is not None and size > self.most_elements:
            raise ValueError(
                f"there is no room for element {size - 1} in a list whose max_num_elements is "
                f"{self.most_elements}"
            )

    def check_index(self, index: int) -> None:
        if not 0 <= index < self.size:
            raise ValueError(f"there is no element {index} in a list of {self.size}")

    def common_shape(self, wanted: PartialShape | None = None) -> PartialShape | None:
        """All that the declared shape, the wanted one and the elements that are set tell."""
        shared = self.elements.shape
        if isinstance(shared, Mixed):
            shapes = dict.fromkeys(run.shape for run in self.elements.runs)
            listed = ", ".join([str(shape) for shape in shapes if shape is not None][:8])
            raise ValueError(f"this cannot be done with {shared.value}: the list has {listed}")
        return narrowed(narrowed(self.declared, wanted), shared)
