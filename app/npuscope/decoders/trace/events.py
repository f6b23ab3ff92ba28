"""Every event of a trace, as columns that grow while its pieces arrive."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, numbers, used_text
from npuscope.decoders.trace.args import Members, TraceArgs
from npuscope.decoders.trace.batch import Batch
from npuscope.decoders.trace.labels import label, labels, mended, split_labels
from npuscope.decoders.trace.scan.keys import FIRST_INTEGER
from npuscope.schema.args import Args
from npuscope.schema.collectives import Job


class Signature(NamedTuple):
    """The members that a trace has few combinations of. Numbers are kept as text, so that 7 and "7" are equal."""

    phase: str
    pid: str
    tid: str
    category: str
    binding: str
    scope: str
    reach: str
    """Where the id holds: `local` or `global` if it was given as `id2`."""


class Metadata(NamedTuple):
    pid: str
    tid: str
    name: str
    args: str


class Spans(NamedTuple):
    """Slices, instants, and the halves of begin and end pairs."""

    signature: Ints
    name: Ints
    start: Ints
    duration: Ints
    args: Ints
    """-1 for none."""


class FlowPoints(NamedTuple):
    signature: Ints
    at: Ints


class Samples(NamedTuple):
    series: list[tuple[int, str, str]]
    """The code of a signature, a name, and a key of `args`."""
    code: Ints
    at: Ints
    value: NDArray[np.float64]


class RawValues:
    """The raw values of all pieces, one list after another."""

    def __init__(self) -> None:
        self._lists = [pa.array([], pa.binary())]
        self._length = 0

    def append(self, texts: pa.Array) -> int:
        """Returns the place of the first."""
        self._lists.append(texts)
        self._length += len(texts)
        return self._length - len(texts)

    def encode(self) -> tuple[Ints, pa.Array]:
        """A code for each text, and the distinct texts. This frees the lists, so it works only once."""
        lists, self._lists = self._lists, []
        chunks = pa.chunked_array(lists).dictionary_encode().chunks or [lists[0].dictionary_encode()]
        return np.concatenate([numbers(chunk.indices) for chunk in chunks]), chunks[-1].dictionary


@dataclass
class Trace:
    """Codes in the columns refer to the lists beside them."""

    signatures: list[Signature]
    metadata: list[Metadata]
    spans: Spans
    names: pa.Array
    async_ids: RawValues
    """One for each span of an async phase."""
    args: TraceArgs
    flows: FlowPoints
    flow_ids: RawValues
    samples: Samples
    rank: int | None
    job: Job | None

    def per_signature(self, function: Callable[[Signature], Any], kind: Any = np.bool_) -> Any:
        return np.array([function(signature) for signature in self.signatures], kind)

    def codes(self, key: Callable[[Signature], Hashable]) -> Ints:
        """A code per signature, equal where the keys are."""
        return _codes({}, [key(signature) for signature in self.signatures])

    def named(self, codes: Ints) -> pa.Array:
        return used_text(codes, self.names)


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
        self.job: Job | None = None
        self._signature = cache(lambda joined: Signature(*split_labels(joined, len(Signature._fields))))
        self._signatures: dict[Signature, int] = {}
        self._series: dict[tuple[int, bytes, bytes], int] = {}
        self._metadata: dict[tuple[Signature, bytes, bytes], None] = {}
        self._spans = _Columns(np.int32, np.int32, np.int64, np.int64, np.int32)
        self._flows = _Columns(np.int32, np.int64)
        self._samples = _Columns(np.int32, np.int64, np.float64)
        self._members = _Columns(np.int32, np.int8, np.int64)
        self._async_ids, self._flow_ids = RawValues(), RawValues()
        self._names, self._member_texts = RawValues(), RawValues()
        self._args: list[pa.Table] = []
        self._args_count = 0

    @property
    def lengths(self) -> tuple[int, int, int]:
        """How many spans, flow points and samples there are."""
        return self._spans.length, self._flows.length, self._samples.length

    def add(self, batch: Batch) -> Counter[str]:
        """Returns how many events of each unknown phase were left out."""
        spans, flows, members = batch.spans, batch.flows, batch.members
        signatures = list(map(self._signature, batch.signatures))
        known = _codes(self._signatures, signatures)
        names = spans["name"] + self._names.append(batch.names)
        args = np.where(spans["args"] < 0, -1, spans["args"] + self._args_count)
        self._spans.append(known.take(spans["signature"]), names, spans["start"], spans["duration"], args)
        self._flows.append(known.take(flows["signature"]), flows["at"])
        self._async_ids.append(batch.async_ids)
        self._flow_ids.append(batch.flow_ids)

        codes = known.tolist()
        series = _codes(self._series, [(codes[signature], title, key) for signature, title, key in batch.series])
        self._samples.append(series.take(batch.sample_series), batch.sample_times, batch.sample_values)
        self._metadata.update({(signatures[signature], name, args): None for signature, name, args in batch.metadata})

        values = members["value"] + self._member_texts.append(batch.member_texts) * (members["key"] < FIRST_INTEGER)
        self._members.append(members["args"] + self._args_count, members["key"], values)
        self._args.append(batch.args)
        self._args_count += int(numbers(batch.args["rows"]).sum())
        unknown = Counter[str]()
        for signature, count in batch.unknown.items():
            unknown[signatures[signature].phase] += count
        return unknown

    def times_since(self, lengths: tuple[int, int, int]) -> list[Ints]:
        """Writable views of the later spans', flow points' and samples' times. Drop them before adding more."""
        columns = (self._spans.arrays()[2], self._flows.arrays()[1], self._samples.arrays()[1])
        return [times[length:] for times, length in zip(columns, lengths, strict=True)]

    def build(self) -> Trace:
        spans, members = Spans(*self._spans.arrays()), Members(*self._members.arrays())
        (name_codes, names), (text_codes, texts) = self._names.encode(), self._member_texts.encode()
        of_texts = np.flatnonzero(members.key < FIRST_INTEGER)
        members.value[of_texts] = text_codes[members.value[of_texts]]
        series = [
            (signature, " ".join(filter(None, split_labels(title, 3))), label(key) or "")
            for signature, title, key in self._series
        ]
        return Trace(
            signatures=list(self._signatures),
            metadata=[
                Metadata(one.pid, one.tid, label(name) or "", mended(args)) for one, name, args in self._metadata
            ],
            spans=spans._replace(name=name_codes.take(spans.name)),
            names=labels(names).fill_null(""),
            async_ids=self._async_ids,
            args=TraceArgs(Args(pa.concat_tables(self._args).combine_chunks()), members, labels(texts)),
            flows=FlowPoints(*self._flows.arrays()),
            flow_ids=self._flow_ids,
            samples=Samples(series, *self._samples.arrays()),
            rank=self.rank,
            job=self.job,
        )


def _codes(known: dict[Any, int], items: Sequence[Any]) -> Ints:
    return np.array([known.setdefault(item, len(known)) for item in items], np.int32)
