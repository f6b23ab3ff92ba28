"""Every event of a trace, as columns that grow while its pieces arrive."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, numbers, text
from npuscope.decoders.trace.batch import Batch, FlowPoints, Metadata, Signature, Spans
from npuscope.decoders.trace.counters import Samples, Series
from npuscope.decoders.trace.members import labels
from npuscope.schema.args import Args


@dataclass
class Trace:
    """Codes in the columns refer to the lists beside them."""

    signatures: list[Signature]
    metadata: list[Metadata]
    spans: Spans
    names: pa.Array
    async_ids: Ints
    args: Args
    flows: FlowPoints
    flow_ids: Ints
    samples: Samples
    rank: int | None

    def per_signature(self, function: Callable[[Signature], Any], kind: Any = np.bool_) -> Any:
        return np.array([function(signature) for signature in self.signatures], kind)

    def codes(self, key: Callable[[Signature], Hashable]) -> Ints:
        """A code per signature, equal where the keys are."""
        return _codes({}, [key(signature) for signature in self.signatures])

    def named(self, codes: Ints) -> pa.Array:
        """A text column of names, whose dictionary holds only those that it uses."""
        is_used = np.zeros(len(self.names), np.bool_)
        is_used[codes] = True
        return text((np.cumsum(is_used, dtype=np.int32) - 1)[codes], self.names.filter(is_used))


class _Columns:
    """Appending to a byte array seldom copies it, so the rows are never held twice."""

    def __init__(self, *kinds: type[np.number[Any]]) -> None:
        self._kinds = kinds
        self._buffers = [bytearray() for _ in kinds]
        self.length = 0

    def append(self, *columns: NDArray[Any]) -> None:
        for buffer, kind, column in zip(self._buffers, self._kinds, columns, strict=True):
            buffer += np.ascontiguousarray(column, kind).data
        self.length += len(columns[0])

    def arrays(self) -> list[NDArray[Any]]:
        return [np.frombuffer(buffer, kind) for buffer, kind in zip(self._buffers, self._kinds, strict=True)]


class TraceBuilder:
    def __init__(self) -> None:
        self.rank: int | None = None
        self._signatures: dict[Signature, int] = {}
        self._series: dict[Series, int] = {}
        self._metadata: dict[Metadata, None] = {}
        self._spans = _Columns(np.int32, np.int32, np.int64, np.int64, np.int32)
        self._flows = _Columns(np.int32, np.int64)
        self._samples = _Columns(np.int32, np.int64, np.float64)
        self._names: list[pa.Array] = []
        self._async_ids: list[pa.Array] = []
        self._flow_ids: list[pa.Array] = []
        self._args: list[pa.Table] = []
        self._name_count = self._args_count = 0

    @property
    def lengths(self) -> tuple[int, int, int]:
        """How many spans, flow points and samples there are."""
        return self._spans.length, self._flows.length, self._samples.length

    def add(self, batch: Batch) -> None:
        spans, samples = batch.spans, batch.samples
        known = _codes(self._signatures, batch.signatures)
        args = np.where(spans.args < 0, -1, spans.args + self._args_count)
        self._spans.append(known[spans.signature], spans.name + self._name_count, spans.start, spans.duration, args)
        self._flows.append(known[batch.flows.signature], batch.flows.at)
        codes = known.tolist()
        series = _codes(self._series, [(codes[signature], name, key) for signature, name, key in samples.series])
        self._samples.append(series[samples.code], samples.at, samples.value)
        self._metadata.update(dict.fromkeys(batch.metadata))
        self._names.append(batch.raw_names)
        self._async_ids.append(batch.async_ids)
        self._flow_ids.append(batch.flow_ids)
        self._args.append(batch.args)
        self._name_count += len(batch.raw_names)
        self._args_count += int(numbers(batch.args["rows"]).sum())

    def times_since(self, lengths: tuple[int, int, int]) -> list[Ints]:
        """Writable views of the later spans', flow points' and samples' times. Drop them before adding more."""
        columns = (self._spans.arrays()[2], self._flows.arrays()[1], self._samples.arrays()[1])
        return [times[length:] for times, length in zip(columns, lengths, strict=True)]

    def build(self) -> Trace:
        name_codes, names = _encoded(self._names)
        spans = Spans(*self._spans.arrays())
        return Trace(
            signatures=list(self._signatures),
            metadata=list(self._metadata),
            spans=spans._replace(name=name_codes[spans.name]),
            names=labels(names).fill_null(""),
            async_ids=_encoded(self._async_ids)[0],
            args=Args(pa.concat_tables(self._args).combine_chunks()),
            flows=FlowPoints(*self._flows.arrays()),
            flow_ids=_encoded(self._flow_ids)[0],
            samples=Samples(list(self._series), *self._samples.arrays()),
            rank=self.rank,
        )


def _codes(known: dict[Any, int], items: Sequence[Any]) -> Ints:
    return np.array([known.setdefault(item, len(known)) for item in items], np.int32)


def _encoded(pieces: list[pa.Array]) -> tuple[Ints, pa.Array]:
    """A code for each text, and the distinct texts."""
    chunks = pa.chunked_array(pieces).dictionary_encode().chunks or [pieces[0].dictionary_encode()]
    return np.concatenate([numbers(chunk.indices) for chunk in chunks]), chunks[-1].dictionary
