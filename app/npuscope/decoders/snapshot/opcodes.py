"""Runs a pickle's opcodes into one array of integers. It has no way to call anything, and never hashes or recurses.

Python's own loader needs twice the memory for its objects, and a few bytes can crash or hang it.

A value is an integer whose lowest bits are a tag. The rest is a number, the place of a text in the file, or that of
a container in the heap. A container is two slots: its latest batch, and its length. A batch is a header that links to
the batch before, and then its values. A dict's values are keys and members in turn.
"""

import pickle

import numpy as np
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints
from npuscope.runtime.compiled import compiled, inlined

TAG_BITS, WORD_BITS, LENGTH_BITS, COUNT_BITS = 3, 6, 12, 26
TAG = (1 << TAG_BITS) - 1
MISSING, INTEGER, TEXT, LIST, DICT, OTHER = range(6)
"""Tuples and sets count as lists."""
DONE, TRUNCATED, DAMAGED, OVERFULL, NEEDS_CLASS = range(5)
DEEPEST = (1 << COUNT_BITS) - 1

_INVALID, _GET, _PUT, _MEMOIZE, _UNSIGNED, _SIGNED, _LONG, _TEXT, _OTHER = range(9)
_MARK, _CREATE, _FILL, _SKIP, _STOP, _CLASS = range(9, 15)
_TO_MARK = -1
_LARGEST = 1 << 60


def _opcode_table() -> NDArray[np.int8]:
    """For each opcode: what it does, its argument's width, whether that is a length, its tag and how much it pops."""
    table = np.zeros((256, 5), np.int8)

    def declare(action: int, has_body: bool = False, **widths: int) -> None:
        for name, width in widths.items():
            table[getattr(pickle, name)[0], :3] = action, width, has_body

    def declare_container(action: int, tag: int, **counts: int) -> None:
        for name, count in counts.items():
            table[getattr(pickle, name)[0]] = action, 0, False, tag, count

    declare(_GET, BINGET=1, LONG_BINGET=4)
    declare(_PUT, BINPUT=1, LONG_BINPUT=4)
    declare(_MEMOIZE, MEMOIZE=0)
    declare(_UNSIGNED, BININT1=1, BININT2=2, NEWFALSE=0, NEWTRUE=0)
    declare(_SIGNED, BININT=4)
    declare(_LONG, True, LONG1=1, LONG4=4)
    declare(_TEXT, True, SHORT_BINUNICODE=1, BINUNICODE=4, BINUNICODE8=8, SHORT_BINSTRING=1, BINSTRING=4)
    declare(_OTHER, True, SHORT_BINBYTES=1, BINBYTES=4, BINBYTES8=8, BYTEARRAY8=8)
    declare(_OTHER, NONE=0, BINFLOAT=8)
    declare(_MARK, MARK=0)
    declare(_SKIP, PROTO=1, FRAME=8)
    declare(_STOP, STOP=0)
    declare(_CLASS, GLOBAL=0, STACK_GLOBAL=0, INST=0, OBJ=0, NEWOBJ=0, NEWOBJ_EX=0, REDUCE=0, BUILD=0)
    declare(_CLASS, EXT1=0, EXT2=0, EXT4=0, PERSID=0, BINPERSID=0)
    declare_container(_CREATE, LIST, EMPTY_LIST=0, EMPTY_SET=0, EMPTY_TUPLE=0, TUPLE1=1, TUPLE2=2, TUPLE3=3)
    declare_container(_CREATE, LIST, LIST=_TO_MARK, TUPLE=_TO_MARK, FROZENSET=_TO_MARK)
    declare_container(_CREATE, DICT, EMPTY_DICT=0, DICT=_TO_MARK)
    declare_container(_FILL, LIST, APPEND=1, APPENDS=_TO_MARK, ADDITEMS=_TO_MARK)
    declare_container(_FILL, DICT, SETITEM=2, SETITEMS=_TO_MARK)
    return table


_OPCODES = _opcode_table()
_TRUE, _GLOBAL, _REDUCE = pickle.NEWTRUE[0], pickle.GLOBAL[0], pickle.REDUCE[0]
_TYPE_TAG_NAME = np.frombuffer(b"torch.jit._pickle\nrestore_type_tag\n", np.uint8)
"""libtorch's writer can wrap each container in a call of this, which only gives back its first argument."""
_TYPE_TAG = 1 << TAG_BITS | OTHER
_BYTES, _INTS = np.frombuffer(b"", np.uint8), np.empty(0, np.int64)


@inlined
def _unsigned(data: NDArray[np.uint8], at: int, width: int) -> int:
    number = 0
    for place in range(width):
        number |= int(np.int64(data[at + place])) << 8 * place
    return number


@inlined
def _integer(number: int, width: int) -> int:
    """The value of a number in two's complement."""
    number = number << (64 - 8 * width) >> (64 - 8 * width) if width else 0
    return number << TAG_BITS | INTEGER if -_LARGEST <= number < _LARGEST else OTHER


@inlined
def _text(data: NDArray[np.uint8], at: int, length: int, words: NDArray[np.uint8]) -> int:
    """A text's place, its length, and its number among the words, counted from 1."""
    word = found = start = 0
    while start < len(words) and not found:
        word, same = word + 1, 0
        while words[start] == length and same < length and words[start + 1 + same] == data[at + same]:
            same += 1
        found = word if same == length == words[start] else 0
        start += 1 + words[start]
    return ((at << LENGTH_BITS | min(length, (1 << LENGTH_BITS) - 1)) << WORD_BITS | found) << TAG_BITS | TEXT


@inlined
def _names_type_tag(data: NDArray[np.uint8], at: int) -> bool:
    """Also true if the file ends within that name."""
    same, length = 0, min(len(_TYPE_TAG_NAME), len(data) - at)
    while same < length and data[at + same] == _TYPE_TAG_NAME[same]:
        same += 1
    return same == length


@compiled(_BYTES, _BYTES, _INTS, _INTS, _INTS)
def run(data: NDArray[np.uint8], words: NDArray[np.uint8], heap: Ints, memo: Ints, stack: Ints) -> tuple[int, int, int]:
    """Gives the outcome, the place of the last opcode, and the stack's depth. `memo` must start as zeros.

    `words` are the texts to recognise, each after a byte with its length.
    """
    at = depth = remembered = 0
    used, mark = 2, -1
    while at < len(data):
        start, opcode = at, data[at]
        action, width = _OPCODES[opcode, 0], _OPCODES[opcode, 1]
        at += 1 + width
        if at > len(data):
            break
        number, body = _unsigned(data, start + 1, width), at
        if _OPCODES[opcode, 2]:
            if not 0 <= number <= len(data) - at:
                break
            at += number
        if depth >= len(stack) or used + depth + 3 > len(heap):
            return OVERFULL, start, depth

        if action == _GET:
            if number >= len(memo) or memo[number] == MISSING:
                return DAMAGED, start, depth
            value = memo[number]
        elif action in (_MEMOIZE, _PUT):
            number = remembered if action == _MEMOIZE else number
            if number >= len(memo) or depth - 1 <= mark:
                return DAMAGED, start, depth
            memo[number], remembered = stack[depth - 1], remembered + 1
            continue
        elif action == _MARK:
            value, mark = mark << TAG_BITS | MISSING, depth
        elif action in (_CREATE, _FILL):
            tag, count = _OPCODES[opcode, 3], _OPCODES[opcode, 4]
            first, stop = mark + 1 if count == _TO_MARK else depth - count, depth
            if first <= mark or (count == _TO_MARK and mark < 0) or (tag == DICT and (stop - first) % 2):
                return DAMAGED, start, depth
            depth = first
            if count == _TO_MARK:
                depth, mark = mark, stack[mark] >> TAG_BITS
            if action == _CREATE:
                value = used << TAG_BITS | tag
                heap[used] = heap[used + 1] = 0
                used += 2
            elif depth - 1 > mark and stack[depth - 1] & TAG == tag:
                depth -= 1
                value = stack[depth]
            else:
                return DAMAGED, start, depth
            if stop > first:
                container = value >> TAG_BITS
                heap[used], heap[container] = heap[container] << COUNT_BITS | (stop - first), used
                heap[container + 1] += stop - first
                for place in range(stop - first):
                    heap[used + 1 + place] = stack[first + place]
                used += 1 + stop - first
        elif action == _UNSIGNED:
            value = (number + (opcode == _TRUE)) << TAG_BITS | INTEGER
        elif action == _SIGNED:
            value = _integer(number, width)
        elif action == _LONG:
            value = _integer(_unsigned(data, body, number), number) if number <= 8 else OTHER
        elif action == _TEXT:
            value = _text(data, body, number, words)
        elif action == _OTHER:
            value = OTHER
        elif action == _SKIP:
            continue
        elif opcode == _GLOBAL and _names_type_tag(data, at):
            value, at = _TYPE_TAG, at + len(_TYPE_TAG_NAME)
        elif opcode == _REDUCE and depth - 2 > mark and stack[depth - 2] == _TYPE_TAG:
            arguments = stack[depth - 1] >> TAG_BITS
            # A batch's header is its count alone if no batch came before it.
            if stack[depth - 1] & TAG != LIST or heap[heap[arguments]] != 2:
                return DAMAGED, start, depth
            value, depth = heap[heap[arguments] + 1], depth - 2
        elif action == _STOP and depth == 1 and mark < 0:
            return DONE, start, depth
        else:
            return NEEDS_CLASS if action == _CLASS else DAMAGED, start, depth
        stack[depth] = value
        depth += 1
    return TRUNCATED, len(data), depth


@compiled(_INTS, _INTS, _INTS)
def copy_contents(heap: Ints, containers: Ints, out: Ints) -> None:
    """Puts the values of these containers one after another. `out` must have the sum of their lengths."""
    stop = 0
    for container in containers:
        stop += heap[container + 1]
        batch, end = heap[container], stop
        while batch:
            count = heap[batch] & DEEPEST
            end -= count
            for place in range(count):
                out[end + place] = heap[batch + 1 + place]
            batch = heap[batch] >> COUNT_BITS
