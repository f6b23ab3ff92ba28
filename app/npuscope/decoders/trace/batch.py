"""What one piece of a trace becomes. Its codes refer to its own lists of raw values."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, numbers
from npuscope.columns.joins import distinct_rows
from npuscope.decoders.trace.labels import mended
from npuscope.decoders.trace.scan import output
from npuscope.decoders.trace.scan.output import Output, Rows
from npuscope.decoders.trace.scan.texts import drain
from npuscope.schema.args import pack_args


@dataclass
class Batch:
    signatures: list[bytes]
    spans: Rows
    flows: Rows
    names: pa.Array
    async_ids: pa.Array
    flow_ids: pa.Array
    args: pa.Table
    members: Rows
    member_texts: pa.Array
    series: list[tuple[int, bytes, bytes]]
    """A signature, a title and a key."""
    sample_series: Ints
    sample_times: Ints
    sample_values: NDArray[np.float64]
    metadata: list[tuple[int, bytes, bytes]]
    """A signature, a name and `args`."""
    unknown: Counter[int]
    """How many events of an unknown phase each signature has."""


def take_batch(out: Output) -> Batch:
    """Empties the scanner's buffers for the next piece."""
    counts, out.counts[:] = out.counts.tolist(), 0
    titles, labels = drain(out.titles).to_pylist(), drain(out.labels).to_pylist()
    samples, others = out.samples[: counts[output.SAMPLES]], out.others[: counts[output.OTHERS]]
    sample_series, examples = distinct_rows(samples["signature"], samples["title"], samples["key"])
    metadata = dict.fromkeys(others[others["args"] >= 0].tolist())
    return Batch(
        signatures=drain(out.signatures).to_pylist(),
        spans=_copy(out.spans[: counts[output.SPANS]]),
        flows=_copy(out.flows[: counts[output.FLOWS]]),
        names=drain(out.names),
        async_ids=drain(out.async_ids),
        flow_ids=drain(out.flow_ids),
        args=pack_args(_valid_json(drain(out.args), out.odd_args[: counts[output.ODD_ARGS]])),
        members=_copy(out.members[: counts[output.MEMBERS]]),
        member_texts=drain(out.values),
        series=[(signature, titles[title], labels[key]) for _, signature, title, key in samples[examples].tolist()],
        sample_series=sample_series,
        sample_times=samples["at"].copy(),
        sample_values=numbers(drain(out.numbers).cast(pa.float64())),
        metadata=[(signature, labels[name], labels[args]) for signature, name, args in metadata],
        unknown=Counter(others["signature"][others["args"] < 0].tolist()),
    )


def _copy(rows: Rows) -> Rows:
    """numpy would copy field by field."""
    return rows.view(np.uint8).copy().view(rows.dtype)


def _valid_json(objects: pa.Array, odd_rows: NDArray[np.int32]) -> pa.Array:
    texts = objects.view(pa.string())
    if not len(odd_rows):
        return texts
    odd = objects.take(odd_rows).dictionary_encode()
    is_odd = np.zeros(len(objects), np.bool_)
    is_odd[odd_rows] = True
    replacements = pa.array(map(mended, odd.dictionary.to_pylist()), pa.string()).take(odd.indices)
    return pc.replace_with_mask(texts, is_odd, replacements)
