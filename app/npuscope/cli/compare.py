"""npuscope compare"""

import json
import re
from typing import Any

import click

import npuscope
from npuscope.cli.client import is_profile_id
from npuscope.cli.compare_memory import memory_lines
from npuscope.cli.options import format_option, token_option, url_option
from npuscope.cli.terminal import duration, errors_as_messages, plain
from npuscope.errors import BadInput, NpuscopeError

REGRESSED, NO_VERDICT = 1, 2
OPERATORS_SHOWN = 15
GROUPINGS = ("type", "name", "shape", "framework", "module", "source", "range")
_TITLES = {"framework": "Framework operators", "module": "Modules", "source": "Source lines", "range": "Ranges"}
_NAME_WIDTH = 44
_INCOMPLETE = re.compile(r"The \w+ is incomplete: ")
_BASES = {"step": "per step", "repetition": "for the base's amount of work", "capture": "for the whole capture"}


@click.command()
@click.argument("base")
@click.argument("candidate")
@click.option("--fail-over", type=float, metavar="PERCENT", help="Exit 1 if time or memory grows by more.")
@click.option("--by", type=click.Choice(GROUPINGS), help="What makes two kernels the same operator.")
@click.option("--base-rank", type=int, metavar="RANK", help="Take one rank of the base.")
@click.option("--candidate-rank", type=int, metavar="RANK", help="Take one rank of the candidate.")
@click.option("--base-steps", metavar="STEPS", help="Take some steps of the base: 5, 5-9 or 5-.")
@click.option("--candidate-steps", metavar="STEPS", help="Take some steps of the candidate.")
@click.option("--phase", type=click.Choice(["prefill", "decode", "mixed"]), help="Take only such steps.")
@format_option
@url_option
@token_option
def compare(
    base: str, candidate: str, fail_over: float | None, format: str, url: str, token: str | None, **scope: Any
) -> None:
    """Compare two runs by operator, step and memory peak, or two compiled models by arena and weights.

    BASE and CANDIDATE are two files, folders or archives, which need no server, or the ids of two profiles.
    Exits 1 on a regression past --fail-over, and 2 on a crash or a side that is incomplete or has nothing to compare.
    """
    with errors_as_messages():
        try:
            options = {name: value for name, value in (scope | {"fail_over": fail_over}).items() if value is not None}
            comparison = _comparison(base, candidate, options, url, token)
            click.echo(json.dumps(comparison, indent=2) if format == "json" else as_text(comparison))
        except (NpuscopeError, click.exceptions.Exit):
            raise
        except (Exception, KeyboardInterrupt) as error:  # Python and click would exit with 1, which means a regression
            raise NpuscopeError(f"The comparison did not finish: {error!r}.") from error
    if fail_over is not None and not comparison["complete"]:
        raise click.exceptions.Exit(NO_VERDICT)
    raise click.exceptions.Exit(REGRESSED if comparison["regressed"] else 0)


def _comparison(base: str, candidate: str, options: dict[str, Any], url: str, token: str | None) -> Any:
    if not 0 <= options.get("fail_over", 0) <= 1e6:
        raise BadInput("--fail-over takes a percentage from 0 to 1000000, such as 5.")
    for side in ("base", "candidate"):
        if not re.fullmatch("[0-9]{1,15}(-[0-9]{0,15})?", options.get(f"{side}_steps", "0")):
            raise BadInput(f"--{side}-steps takes a step or a range of steps, such as 5, 5-9 or 5-.")
    are_ids = {is_profile_id(side) for side in (base, candidate)}
    if are_ids == {True}:
        with npuscope.connect(url, token) as server:
            return server.profile(base).compare(server.profile(candidate), **options)
    if True in are_ids:
        raise BadInput("Give two paths or two profile ids. `npuscope upload` gives a path its id.")
    with _opened(base) as before, _opened(candidate) as after:
        return before.compare(after, **options)


def _opened(path: str) -> "npuscope.Profile":
    """Its error says which side failed."""
    try:
        return npuscope.open(path)
    except (NpuscopeError, OSError) as error:
        raise BadInput(f"Cannot read {path}. {error}") from error


def as_text(comparison: dict[str, Any]) -> str:
    operators = comparison["operators"]
    shown = [one for place, one in enumerate(operators["items"]) if place < OPERATORS_SHOWN or one["regressed"]]
    sections = {
        f"Totals, {_BASES.get(comparison['basis'])}": comparison["totals"],
        "Steps": comparison["steps"][:OPERATORS_SHOWN],
        f"{_TITLES.get(comparison.get('by', ''), 'Operators')} ({len(shown):,} of {operators['total']:,})": shown,
    }
    missing = [plain(note) for note in comparison["notes"] if _INCOMPLETE.match(note)]
    lines = [*missing, ""] if missing else []
    for title, changes in sections.items():
        if changes:
            lines += [f"{title:<46} {'base':>12} {'candidate':>12} {'change':>9}", *map(_line, changes), ""]
    lines += memory_lines(comparison)
    lines += [f"note: {plain(note)}" for note in comparison["notes"][len(missing) :]]
    lines += [grown["message"]] if (grown := comparison.get("grown_cause")) else []
    if (limit := comparison["fail_over"]) is not None and missing:
        lines.append("No verdict: a side is incomplete. Mend what is named above, and compare again.")
    elif limit is not None and comparison["basis"] == "repetition" and not comparison["regressed"]:
        lines.append(f"No regression past {limit:g}% for the same work. Whether the job does more work is unknown.")
    elif limit is not None:
        names = ", ".join(plain(change["name"]) for change in comparison["regressions"])
        lines.append(f"Regression past {limit:g}%: {names}." if names else f"No regression past {limit:g}%.")
    return "\n".join(lines).rstrip()


def _line(change: dict[str, Any]) -> str:
    def amount(value: int | None) -> str:
        return "-" if value is None else duration(value)

    percent = "-" if change["change_percent"] is None else f"{change['change_percent']:+.1f}%"
    sides = f"{amount(change['base']):>12} {amount(change['candidate']):>12}"
    name = plain(change["name"] or "(none)")
    if len(name) > _NAME_WIDTH and "/" in name:  # The end of a path tells it from the others.
        name = f"...{name[3 - _NAME_WIDTH :]}"
    return f"  {name:<{_NAME_WIDTH}.{_NAME_WIDTH}} {sides} {percent:>9}{'  REGRESSED' if change['regressed'] else ''}"
