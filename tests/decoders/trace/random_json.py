"""Random JSON, spelled in many ways."""

import json

LETTERS = [
    "a",
    "bc",
    "0123456789",
    " ",
    '"',
    "\\",
    "/",
    "{",
    "}",
    "[",
    ",",
    ":",
    "\r\n",
    "\t",
    "é",
    "算",
    "😀",
    "\x7f",
    "!",
]
KEYS = ["", "ph", "args", "ts", "Task", "Task I", "Task Idx", "Call stac", "Call stacks", "Physic Stream Ie", "streams"]
NOISE = [*(bytes([byte]) for byte in b'"\\{}[],:-+.eE0 \0\t\xff\xc3u'), b"\\u", b"\\ud83d", b"null", b"nan", b'{"ph":']


def digits(chance, most):
    return "".join(chance.choices("0123456789", k=chance.randint(1, most)))


def number(chance, most_digits=22):
    fraction = chance.choice(["", "." + digits(chance, 3), "." + digits(chance, 24)])
    exponent = chance.choice(
        ["", "", "", chance.choice(["e", "E-", "e+", "e-"]) + digits(chance, chance.randint(1, 2))]
    )
    return chance.choice(["", "", "-"]) + str(int(digits(chance, most_digits))) + fraction + exponent


def string(chance):
    return json.dumps("".join(chance.choices(LETTERS, k=chance.randint(0, 12))), ensure_ascii=chance.random() < 0.5)


def spaced(chance, text):
    return "".join([chance.choice(["", "", " ", "\r\n\t "]), text, chance.choice(["", "", "", " \n"])])


def object_of(chance, members):
    """From keys and their values' JSON, in any order."""
    items = chance.sample(list(members.items()), len(members))
    texts = [f"{spaced(chance, json.dumps(key))}:{spaced(chance, text)}" for key, text in items]
    return "{" + (",".join(texts) or spaced(chance, "")) + "}"


def members(chance, depth=3):
    return {key: value(chance, depth - 1) for key in chance.sample(KEYS, chance.randint(0, 4))}


def value(chance, depth=3):
    kind = chance.randrange(5 if depth else 3)
    if kind == 4:
        return object_of(chance, members(chance, depth))
    if kind == 3:
        return "[" + ",".join(spaced(chance, value(chance, depth - 1)) for _ in range(chance.randint(0, 3))) + "]"
    return [number, string, lambda _: chance.choice(["true", "false", "null"])][kind](chance)


def mutated(chance, data):
    data = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at = chance.randint(0, len(data))
        data[at : at + chance.choice([0, 1, 1, 9])] = chance.choice([b"", *NOISE])
    return bytes(data)
