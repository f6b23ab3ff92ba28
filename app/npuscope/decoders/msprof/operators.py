"""What the host says about each operator: its name, type, core, blocks and tensors."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, Mask, text
from npuscope.columns.joins import Column, distinct, find, lookup, ordinals, shared_keys, spread
from npuscope.decoders.fields import signed_dimensions
from npuscope.decoders.msprof import enums, layouts
from npuscope.decoders.msprof.calls import Calls
from npuscope.decoders.msprof.folders import Folder
from npuscope.decoders.msprof.items import chained_items, records_at
from npuscope.decoders.msprof.layouts import NONE32, Records
from npuscope.decoders.msprof.records import read_bytes, read_records, read_with_state, select
from npuscope.decoders.msprof.strings import Strings

_WHOLE_FFTS_GRAPH = 6
_PADDED_SIZE = 256
_HOST_HEAD = layouts.record(24, length=("<u4", 12))


class Descriptions(NamedTuple):
    name: Ints
    op_type: Ints
    core: Ints
    state: Ints
    attributes: Ints
    blocks: Ints
    mix_blocks: Ints
    hf32: Ints


class Operators:
    """Descriptions attached to node calls, followed by those of kernels in captured ACL graphs."""

    def __init__(self, host: Folder, calls: Calls, strings: Strings) -> None:
        self._host, self._calls = host, calls
        nodes, is_static = read_with_state(host, layouts.NODE_BASIC_INFO)
        single = nodes["core"] != _WHOLE_FFTS_GRAPH
        nodes, is_static = select(nodes, single), is_static[single]
        self._node_calls, self._node_names = self._node_call_of(nodes), nodes["name"].copy()
        self._only = np.full(len(calls.level) + 1, -1)
        self._only[self._node_calls] = np.arange(len(nodes))
        self._only[-1] = -1
        self.count_in_nodes = len(nodes)

        self._captured, captured_tensors, captured_owners, captured_static = self._read_captured()

        def both(field: str) -> Column:
            return np.concatenate([nodes[field], self._captured[field]])

        attributes = np.concatenate([self._read_attributes(), self._captured["attributes"]])
        blocks, mix_blocks = block_counts(both("blocks"))
        self.descriptions = Descriptions(
            name=strings.of_hashes(both("name")),
            op_type=strings.of_hashes(both("op_type")),
            core=strings.of_enum(both("core"), enums.CORES),
            state=np.where(np.append(is_static, captured_static), strings.code("static"), strings.code("dynamic")),
            attributes=strings.of_hashes(attributes),
            blocks=blocks,
            mix_blocks=mix_blocks,
            hf32=(both("hf32") == 1).astype(np.int64),
        )
        tensors = self._read_tensors()
        captured = captured_tensors, captured_owners + len(nodes)
        thread = ThreadPoolExecutor(1)  # Nothing needs these columns until the tasks' table is built.
        self.tensors = thread.submit(lambda: tensor_columns(*_listed(*tensors, *captured), len(blocks)))
        thread.shutdown(wait=False)

        contexts = read_records(host, layouts.CONTEXT_ID_INFO)
        contexts = select(contexts, contexts["level"] == enums.NODE_LEVEL)
        rows, places = spread(self._within(contexts["count"], contexts["ids"].shape[1]))
        self._context_calls, self._context_names = self._node_call_of(contexts)[rows], contexts["name"][rows]
        self._context_ids = contexts["ids"][rows, places]

    def of_call(self, calls: Ints) -> Ints:
        return self._only[calls]

    def of_context(self, calls: Ints, contexts: Ints) -> tuple[Column, Ints]:
        """Whether the node call lists the context, and the description that goes with it."""
        listed = np.where(calls < 0, -1, find((self._context_calls, self._context_ids), (calls, contexts)))
        return listed >= 0, lookup(self._named(self._context_calls, self._context_names), listed)

    def lists_contexts(self, calls: Ints) -> Mask:
        return np.isin(calls, self._context_calls)

    def of_captured(self, tasks: Records) -> Ints:
        captured = self._captured
        if not len(captured):
            return np.full(len(tasks), -1)
        ids = (tasks["device"], tasks["stream"], tasks["task"])
        keys, wanted = shared_keys((captured["device"], captured["stream"], captured["task"]), ids)
        # A later graph can reuse the ids, so the k-th task of an id gets its k-th description, or else the last.
        rows = find((keys, ordinals(keys)), (wanted, ordinals(wanted)))
        rows = np.where(rows < 0, find((keys,), (wanted,)), rows)
        return np.where(rows < 0, -1, rows + self.count_in_nodes)

    def _node_call_of(self, records: Records) -> Ints:
        return self._calls.enclosing(enums.NODE_LEVEL, records)

    def _named(self, calls: Ints, names: Column) -> Ints:
        """A call that launches an FFTS+ graph holds several descriptions, which their names tell apart."""
        found = self._only[calls]
        others = np.flatnonzero((found >= 0) & (lookup(self._node_names, found, 0) != names))
        if len(others):
            by_name = find((self._node_calls, self._node_names), (calls[others], names[others]))
            found[others] = np.where(by_name < 0, found[others], by_name)
        return found

    def _within(self, counts: Column, capacity: Column | int) -> Ints:
        self._host.report.note("overfull-record", (counts > capacity).sum())
        return np.minimum(counts, capacity).astype(np.int64)

    def _read_attributes(self) -> Column:
        records = read_records(self._host, layouts.NODE_ATTR_INFO)
        hashes = np.zeros(self.count_in_nodes + 1, np.uint64)
        hashes[self._named(self._node_call_of(records), records["name"])] = records["attributes"]
        return hashes[:-1]

    def _read_tensors(self) -> tuple[Records, Ints, Ints]:
        """The records, the description that each belongs to, and how many of its tensors count.

        Records of one instant continue one another. A later report of an operator replaces an earlier one.
        """
        records = read_records(self._host, layouts.TENSOR_INFO)
        owners = self._named(self._node_call_of(records), records["name"])
        last_ticks = np.zeros(self.count_in_nodes + 1, np.int64)
        last_ticks[owners] = records["tick"]
        current = (owners >= 0) & (records["tick"] == last_ticks[owners])
        return records, owners, self._within(records["count"], records["tensors"].shape[1]) * current

    def _read_captured(self) -> tuple[Records, Records, Ints, Column]:
        head = layouts.CAPTURE_OP_INFO.dtype
        padding = layouts.record(_PADDED_SIZE, magic=("<u2", 0))
        padded, is_static = read_with_state(self._host, layouts.CAPTURE_OP_INFO._replace(dtype=padding))
        variable = read_bytes(self._host.files_of(layouts.VARIABLE_CAPTURE_OP_INFO))
        starts, ends = chained_items(variable, _HOST_HEAD)
        whole = ends - starts >= head.itemsize
        is_cut = (ends - starts)[whole].sum() < len(variable)
        self._host.report.note("damaged-records", is_cut, file=f"host/{layouts.VARIABLE_CAPTURE_OP_INFO}")
        padded_starts = len(variable) + np.arange(len(padded)) * _PADDED_SIZE
        starts, ends = np.append(starts[whole], padded_starts), np.append(ends[whole], padded_starts + _PADDED_SIZE)
        data = np.append(variable, padded.view(np.uint8))
        records = records_at(data, starts, head)
        size = layouts.TENSOR.itemsize
        owners, places = spread(self._within(records["count"], (ends - starts - head.itemsize) // size))
        tensors = records_at(data, starts[owners] + head.itemsize + places * size, layouts.TENSOR)
        return records, tensors, owners, np.append(np.ones(whole.sum(), bool), is_static)


def block_counts(packed: Column) -> tuple[Ints, Ints]:
    """A kernel's blocks, and those of a mixed kernel's second core, from a word with the first and their ratio."""
    blocks, ratio = packed.astype(np.int64) & 0xFFFF, packed.astype(np.int64) >> 16
    return blocks, blocks * ratio


def _listed(records: Records, owners: Ints, counts: Ints, more: Records, more_owners: Ints) -> tuple[Records, Ints]:
    """The tensors in the records and then some more, with their owners."""
    rows, places = spread(counts)
    tensors = records["tensors"].view(f"V{layouts.TENSOR.itemsize}")[rows, places].view(layouts.TENSOR)
    return (np.append(tensors, more), np.append(owners[rows], more_owners)) if len(more) else (tensors, owners[rows])


def tensor_columns(tensors: Records, owners: Ints, owner_count: int) -> dict[str, pa.Array]:
    """The six tensor columns, one row per owner. Each different tensor, and each different list, is spelled once."""
    size = layouts.TENSOR.itemsize
    encoded = pa.Array.from_buffers(pa.binary(size), len(tensors), [None, pa.py_buffer(tensors.view(np.uint8))])
    encoded = encoded.dictionary_encode()
    different = np.frombuffer(encoded.dictionary.buffers()[1] or b"", layouts.TENSOR, len(encoded.dictionary))
    spelled = {
        "formats": _spelled(different["format"], _format_name),
        "data_types": _spelled(different["data_type"], lambda value: enums.DATA_TYPES.get(value, str(value))),
        "shapes": _shapes(different["shape"]),
    }
    order = np.argsort(owners, kind="stable")
    codes, owners = encoded.indices.to_numpy()[order], owners[order]
    columns = {}
    for role, side in enumerate(("input", "output")):
        chosen = (different["is_output"] == role)[codes]
        counts = np.bincount(owners[chosen], minlength=owner_count)
        lists, places = _different_lists(codes[chosen], counts)
        for name, labels in spelled.items():
            joined = pc.binary_join(pa.ListArray.from_arrays(lists.offsets, labels.take(lists.values)), ";")
            columns[f"{side}_{name}"] = text(np.where(counts > 0, places, -1), joined)
    return columns


def _offsets(counts: Column) -> Ints:
    return np.append(0, np.cumsum(counts))


def _different_lists(codes: Column, counts: Ints) -> tuple[pa.ListArray, Column]:
    buffers = [None, pa.py_buffer(_offsets(counts) * codes.itemsize), pa.py_buffer(codes)]
    encoded = pa.Array.from_buffers(pa.large_binary(), len(counts), buffers).dictionary_encode()
    offsets = _offsets(pc.binary_length(encoded.dictionary).to_numpy() // codes.itemsize)
    values = np.frombuffer(encoded.dictionary.buffers()[2] or b"", codes.dtype, offsets[-1])
    return pa.ListArray.from_arrays(offsets, values), encoded.indices.to_numpy()


def _spelled(values: Column, name: Callable[[int], str]) -> pa.Array:
    different, places = distinct(values)
    return pa.array(map(name, different.tolist()), pa.string()).take(places)


def _format_name(value: int) -> str:
    if value == NONE32:
        return "UNDEFINED"
    name, sub_format = enums.FORMATS.get(value & 0xFF, str(value & 0xFF)), value >> 8 & 0xFFFF
    return f"{name}:{sub_format}" if sub_format else name


def _shapes(dimensions: Column) -> pa.Array:
    """Dimensions end at the first zero."""
    present = np.logical_and.accumulate(dimensions != 0, axis=1)
    digits = signed_dimensions(pa.array(dimensions[present]).cast(pa.string()))
    return pc.binary_join(pa.ListArray.from_arrays(_offsets(present.sum(axis=1)), digits), ",")
