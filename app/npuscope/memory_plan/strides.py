"""How far apart neighbouring tensors lie. Every function raises `Malformed` when the graph does not say."""

from npuscope.memory_plan.attributes import Malformed, integer, required_entry
from npuscope.memory_plan.kinds import DIM, FUSION
from npuscope.schema.graph import Node, Tensor
from npuscope.schema.tensor_sizes import raw_size_of

ALIGNMENT = 512
_FIRST_UNALIGNABLE = 2**63 - 1 - ALIGNMENT


def round_up(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def aligned_size(size: int) -> int:
    """A stored size as the planner reserves it."""
    if not 0 < size < _FIRST_UNALIGNABLE:
        raise Malformed(f"a stored size of {size} bytes cannot be aligned to {ALIGNMENT}")
    return round_up(size)


def slice_size(tensor: Tensor, dim: int) -> int:
    """The raw size once every dimension before `dim` is 1."""
    if not 0 <= dim < len(tensor.shape):
        raise Malformed(f"{DIM} is {dim}, which is no axis of shape {list(tensor.shape)}")
    size = raw_size_of((1,) * dim + tensor.shape[dim:], tensor.data_type, tensor.format)
    if size is None:
        raise Malformed(f"the size of {tensor.data_type} {tensor.format} {list(tensor.shape)} is unknown")
    return size


def continuous_input_stride(producer: Node, port: int) -> int:
    """From one input of a continuous-input node to the next."""
    if FUSION in producer.attrs:
        return required_entry(producer, FUSION, port)
    return aligned_size(producer.outputs[port].stored_size)


def concat_stride(concat: Node, producer: Node, port: int) -> int:
    """From one input of a concat to the next."""
    if FUSION in producer.attrs:
        return required_entry(producer, FUSION, port)
    return slice_size(producer.outputs[port], integer(concat, DIM) or 0)


def split_stride(split: Node, port: int) -> int:
    """From one output of a split to the next."""
    return slice_size(split.outputs[port], integer(split, DIM) or 0)
