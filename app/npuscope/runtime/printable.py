"""Makes users' text safe to print."""


def plain(text: object) -> str:
    """Users' text with control characters spelled out, so that it cannot move the cursor or forge a line."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in str(text))
