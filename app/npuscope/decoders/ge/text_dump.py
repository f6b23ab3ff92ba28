"""Turns a ge_proto text dump into a binary ModelDef.

The protobuf library parses text in pure Python, token by token. A dump has one short statement on each line, and few
distinct ones, so encoding each distinct line once is many times faster.
"""

import re
from codecs import escape_decode
from collections.abc import Iterable
from functools import partial

from npuscope.decoders.ge.bounds import Memo
from npuscope.decoders.ge.wire import MESSAGES, Field, encode_value, tag, varint
from npuscope.errors import BadInput

_DEEPEST = 100
_CLOSE = "}"
_LEFT_OUT = "a message that our schema leaves out"
_STATEMENT = re.compile(
    r"""\s*+ (?:
        \#.*                                                # a comment
        | ( \}                                              # a message closes,
          | \w++ \s*+ :? \s*+ \{                            # opens,
          | \w++ \s*+ : \s*+ (?: "(?:[^"\\]++|\\.)*+" | [\w.+-]++ )   # or has a value
          ) [,;]?
        | (\S.*)                                            # anything else is an error
    )""",
    re.VERBOSE | re.ASCII,
)
_NAME = re.compile(r"(\w+)\s*:?\s*")

Encoded = bytes | tuple[bytes, str]
"""An encoded value, or the tag and name of a message that opens. Fields that we leave out have no bytes."""


def encode_dump(lines: Iterable[str]) -> bytes:
    statements = Memo(_statements)
    encoders = {name: Memo(partial(_encode_statement, MESSAGES.get(name, {}))) for name in (*MESSAGES, _LEFT_OUT)}
    body, encoder = bytearray(), encoders["ModelDef"]
    enclosing: list[tuple[bytearray, Memo[str, Encoded], bytes]] = []
    number = 0
    try:
        for number, line in enumerate(lines, 1):
            for statement in statements[line]:
                if statement == _CLOSE:
                    inner = body
                    body, encoder, opening = enclosing.pop()
                    if opening:
                        body += opening + varint(len(inner)) + inner
                elif isinstance(encoded := encoder[statement], bytes):
                    body += encoded
                elif len(enclosing) < _DEEPEST:
                    enclosing.append((body, encoder, encoded[0]))
                    body, encoder = bytearray(), encoders[encoded[1]]
                else:
                    raise BadInput(
                        f"Line {number} of the dump is nested over {_DEEPEST} deep. No compiler writes that."
                    )
    except (ValueError, IndexError, OverflowError):
        raise BadInput(
            f"Line {number} of the dump is not valid protobuf text. Upload the file as the compiler wrote it."
        ) from None
    if enclosing:
        raise BadInput(f"The dump is cut short: it ends at line {number}, inside a message. Dump the graph again.")
    return bytes(body)


def _statements(line: str) -> list[str]:
    found = _STATEMENT.findall(line.rstrip())
    if any(stray for _, stray in found):
        raise ValueError
    return [statement for statement, _ in found if statement]


def _encode_statement(fields: dict[str, Field], statement: str) -> Encoded:
    name = _NAME.match(statement)
    assert name
    field = fields.get(name[1])
    if statement.endswith("{"):
        if field and field.kind not in MESSAGES:
            raise ValueError
        return (tag(field), field.kind) if field else (b"", _LEFT_OUT)
    if field is None:
        return b""
    literal = statement[name.end() :]
    if field.kind == "bytes" and literal.startswith('"'):
        return encode_value(field, escape_decode(literal[1:-1])[0])
    return encode_value(field, literal)
