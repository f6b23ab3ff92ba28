"""What the `args` of collectives state. HCCL's keys are the same in every format, and NCCL has its own."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, numbers
from npuscope.columns.joins import lookup
from npuscope.schema.args import Args
from npuscope.storage.profile import Profile

_BITS = {"bool": 8, "byte": 8, "char": 8, "short": 16, "half": 16, "int": 32, "float": 32, "long": 64, "double": 64}
_CALL_IDS = r'"(?:connection_id|correlation|External id|Seq)"\s*:\s*"?[0-9]+"?'
"""Without these, the calls of each step have the args of the step before, and each text is searched once."""


class Stated(NamedTuple):
    """One item for each row of `communication_calls`. An unknown number is -1."""

    size: Ints
    share_bytes: Ints
    """HCCL's count in bytes, which is one rank's share in an allGather or a reduceScatter."""
    message_bytes: Ints
    """The larger of NCCL's input and output."""
    peer: Ints
    name: pa.Array
    ranks: pa.Array
    algorithm: pa.Array
    retry: pa.Array
    relay: pa.Array


def stated_facts(profile: Profile) -> Stated:
    rows = profile.numbers("communication_calls", "task")
    known = numbers(profile.tables["tasks"]["args"].take(rows[rows >= 0]))
    different = pc.replace_substring_regex(Args(profile.tables["args"]).take(known), _CALL_IDS, "").dictionary_encode()
    objects, places = different.dictionary, different.indices.take(pa.array(np.cumsum(rows >= 0) - 1, mask=rows < 0))

    def member(keys: str, value: str = r'[^"\\]{1,200}') -> pa.Array:
        found = pc.extract_regex(objects, rf'"(?:{keys})"\s*:\s*"?(?P<value>{value})')
        return pc.struct_field(found, 0).cast(pa.string()).take(places)

    def integer(keys: str) -> Ints:
        return numbers(member(keys, r"[0-9]{1,13}\b").cast(pa.int64()))

    def flag(key: str) -> pa.Array:
        return pc.match_substring_regex(member(key, "[01]|yes|no"), "1|yes")

    types = member("data_type|dtype").dictionary_encode()
    bits = lookup(np.array(list(map(_bits, types.dictionary.to_pylist())), np.int64), numbers(types))

    def in_bytes(counts: Ints) -> Ints:
        return np.where((counts >= 0) & (bits > 0), counts * bits // 8, -1)

    return Stated(
        size=integer("rank_size|Group size"),
        share_bytes=in_bytes(integer("count")),
        message_bytes=in_bytes(np.maximum(integer("In msg nelems"), integer("Out msg nelems"))),
        peer=integer("Dst Rank|Src Rank"),
        name=member("Collective name"),
        ranks=member("Process Group Ranks", r"\[[0-9, ]+\]"),
        algorithm=member("alg_type"),
        retry=flag("retry"),
        relay=flag("relay"),
    )


def _bits(data_type: str) -> int:
    digits = re.search("[0-9]{1,3}", data_type)
    return int(digits[0]) if digits else _BITS.get(data_type.lower(), -1)
