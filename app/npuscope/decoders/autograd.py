"""torch_npu records a user range and a custom autograd function alike. Only the function has a sequence number."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, matching
from npuscope.schema.vocabulary import EVALUATION


def function_sequences(names: pa.Array, sequences: Ints) -> Ints:
    """The sequence numbers of custom functions, and -1 for the other operators, so that those can share their args."""

    def is_custom(labels: pa.Array) -> pa.Array:
        nodes = pc.utf8_slice_codeunits(labels.filter(pc.starts_with(labels, EVALUATION)), len(f"{EVALUATION}: "))
        return pc.invert(pc.or_(pc.match_substring(labels, "::"), pc.is_in(labels, nodes)))

    return np.where(matching(names, is_custom) & (sequences >= 0), sequences, -1)
