"""Numbers as people read them, in the same form as on the page."""

from collections.abc import Iterable, Sequence
from itertools import groupby


def _scaled(value: float, base: int, units: Sequence[str]) -> str:
    power = sum(abs(value) >= base**power for power in range(1, len(units)))
    amount = value / base**power
    return f"{amount:.{0 if power == 0 else 2 if abs(amount) < 100 else 1}f} {units[power]}"


def duration(ns: float) -> str:
    return _scaled(ns, 1000, ("ns", "µs", "ms", "s"))


def size(count: float) -> str:
    return _scaled(count, 1024, ("B", "KiB", "MiB", "GiB", "TiB"))


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def listed(items: Sequence[str]) -> str:
    """Such as `a, b and c`."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def named_ranks(ranks: Iterable[int]) -> str:
    """Such as `rank 3` or `ranks 0 to 5 and 7`."""
    ordered, parts = sorted(set(ranks)), []
    for _, members in groupby(enumerate(ordered), lambda member: member[1] - member[0]):
        row = [str(rank) for _, rank in members]
        parts += [f"{row[0]} to {row[-1]}"] if len(row) > 2 else row
    return f"{'rank' if len(ordered) == 1 else 'ranks'} {listed(parts)}"


def first_sentence(message: str) -> str:
    """Without its full stop."""
    return message.partition(". ")[0].removesuffix(".")


CAUSE_PHRASES = {
    "compute": "computing",
    "transfer": "moving data between ranks",
    "copy": "copying memory",
    "peer-wait": "waiting for other ranks",
    "garbage-collection": "waiting for Python's garbage collector",
    "data-loading": "waiting for data",
    "synchronisation": "waiting for a synchronising call to return",
    "compile": "waiting in calls that compile or look up operators",
    "allocation": "waiting for memory to be allocated",
    "host-dispatch": "waiting for the host to launch work",
    "device-latency": "waiting for launched work to start",
    "unknown": "idle for a reason that the files do not show",
}
"""What the device is doing under each cause of the account."""


def cause_phrase(cause: str, transfer_includes_waits: bool) -> str:
    if cause == "transfer" and transfer_includes_waits:
        return "in collectives (how much of that is waiting for other ranks is unknown)"
    return CAUSE_PHRASES[cause]
