"""The memory sections of `npuscope compare`, as text."""

from collections.abc import Iterator
from typing import Any

from npuscope.advice.wording import size
from npuscope.cli.terminal import plain

HOLDERS_SHOWN = 10
NAME_WIDTH = 44


def memory_lines(comparison: dict[str, Any]) -> Iterator[str]:
    if comparison["memory"]:
        yield _heading("Memory")
        for change in comparison["memory"]:
            percent = "-" if change["change_percent"] is None else f"{change['change_percent']:+.1f}%"
            yield f"{_sides(change)} {percent:>9}{'  REGRESSED' if change['regressed'] else ''}"
        yield ""
    for breakdown in comparison["memory_breakdowns"]:
        items = breakdown["items"]
        yield f"{plain(breakdown['title'])}: {_signed(breakdown['change'])}"
        for item in items[:HOLDERS_SHOWN]:
            details = dict.fromkeys(filter(None, (item["base_detail"], item["candidate_detail"])))
            yield f"{_sides(item)} {_signed(item['change']):>12}  {plain(' -> '.join(details))}".rstrip()
        if rest := items[HOLDERS_SHOWN:]:
            yield f"  and more, {_signed(sum(item['change'] for item in rest))} in all. --format json lists them."
        yield ""


def _heading(title: str) -> str:
    return f"{title:<{NAME_WIDTH + 2}} {'base':>12} {'candidate':>12} {'change':>9}"


def _sides(change: dict[str, Any]) -> str:
    """A long name loses its middle, because its end says which figure or tensor it is."""
    name, half = plain(change["name"]), NAME_WIDTH // 2
    name = name if len(name) <= NAME_WIDTH else f"{name[: half - 3]}...{name[-half:]}"
    base, candidate = ("-" if change[side] is None else size(change[side]) for side in ("base", "candidate"))
    return f"  {name:<{NAME_WIDTH}} {base:>12} {candidate:>12}"


def _signed(change: int) -> str:
    return f"+{size(change)}" if change > 0 else size(change)
