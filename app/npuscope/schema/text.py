"""The one policy for text in files: UTF-8, with or without a byte order mark. A bad byte becomes U+FFFD."""

ENCODING, ERRORS = "utf-8-sig", "replace"


def to_text(data: bytes | bytearray | memoryview) -> str:
    return str(data, ENCODING, ERRORS)
