"""Gets a comparison from paths or from a server, and lays it out for a terminal."""

import re
from pathlib import Path
from typing import Any

from npuscope.cli.options import limits
from npuscope.cli.terminal import duration, plain
from npuscope.errors import BadInput
from npuscope.limits import MIB

OPERATORS_SHOWN = 15
_BASES = {"step": "per step", "repetition": "for the base's amount of work", "capture": "for the whole capture"}


def comparison_of(base: str, candidate: str, fail_over: float | None, url: str, token: str | None) -> Any:
    if fail_over is not None and not 0 <= fail_over <= 1e6:
        raise BadInput("--fail-over takes a percentage from 0 to 1000000, such as 5.")
    ids = [side for side in (base, candidate) if not side or not Path(side).exists()]
    if strays := [side for side in ids if not re.fullmatch("[0-9a-f]{12}|demo", side)]:
        raise BadInput(f"{strays[0]!r} is neither a file, a folder nor a profile id.")
    if len(ids) == 1:
        raise BadInput("Give two paths or two profile ids. `npuscope upload` gives a path its id.")
    if not ids:
        from npuscope.cli.compare_paths import compare_paths

        return compare_paths(Path(base), Path(candidate), fail_over, limits())
    from npuscope.cli.client import Server

    query = {"base": base, "candidate": candidate, "limit": 10_000}
    return Server(url, token).call(
        "GET", "/compare", params=query | ({} if fail_over is None else {"fail_over": fail_over})
    )


def as_text(comparison: dict[str, Any]) -> str:
    operators = comparison["operators"]
    shown = [one for place, one in enumerate(operators["items"]) if place < OPERATORS_SHOWN or one["regressed"]]
    sections = {
        f"Totals, {_BASES[comparison['basis']]}": comparison["totals"],
        "Steps": comparison["steps"][:OPERATORS_SHOWN],
        "Memory": comparison["memory"],
        f"Operators ({len(shown):,} of {operators['total']:,})": shown,
    }
    lines = []
    for title, changes in sections.items():
        if changes:
            lines += [f"{title:<46} {'base':>12} {'candidate':>12} {'change':>9}", *map(_line, changes), ""]
    lines += [f"note: {plain(note)}" for note in comparison["notes"]]
    if (limit := comparison["fail_over"]) is not None:
        names = ", ".join(plain(change["name"]) for change in comparison["regressions"])
        lines.append(f"Regression past {limit:g}%: {names}." if names else f"No regression past {limit:g}%.")
    return "\n".join(lines).rstrip()


def _line(change: dict[str, Any]) -> str:
    def amount(value: int | None) -> str:
        return "-" if value is None else duration(value) if change["unit"] == "ns" else f"{value / MIB:,.2f} MiB"

    percent = "-" if change["change_percent"] is None else f"{change['change_percent']:+.1f}%"
    sides = f"{amount(change['base']):>12} {amount(change['candidate']):>12}"
    return f"  {plain(change['name']):<44.44} {sides} {percent:>9}{'  REGRESSED' if change['regressed'] else ''}"
