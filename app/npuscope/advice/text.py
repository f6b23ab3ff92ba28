"""A diagnosis as plain text, fit to paste into a bug report. Everything from a file goes through `plain`."""

import textwrap
from collections.abc import Iterator

from npuscope.advice.headline import best_saving_ns, bytes_saved, plan_faults, time_saved
from npuscope.advice.wording import CAUSE_PHRASES, duration, percent, plural, size
from npuscope.runtime.printable import plain
from npuscope.schema.json_values import Row

WIDTH, MOST_COLUMNS, SHOWN_ADVICE, SHOWN_CASES = 100, 4, 10, 3


def as_text(diagnosis: Row) -> str:
    sections = (
        [*_wrapped(diagnosis["headline"])],
        _section("Missing from this profile", diagnosis["losses"]),
        [*_account(diagnosis["account"])] if diagnosis["account"] else [],
        _section("Stragglers", [diagnosis["stragglers"]["message"]] if diagnosis["stragglers"] else []),
        _section("Memory", [*_memory(diagnosis)]),
        *_advice(diagnosis),
        _section("Not run", [*map(_missing_input, diagnosis["not_run"])]),
        [*_wrapped(" ".join([*_passed(diagnosis), *diagnosis["limits"]]))],
    )
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _wrapped(text: str, first: str = "", rest: str = "") -> list[str]:
    """Paths and settings stay in one piece, so that they can be copied."""
    return textwrap.wrap(
        plain(text), WIDTH, initial_indent=first, subsequent_indent=rest, break_long_words=False, break_on_hyphens=False
    )


def _section(title: str, paragraphs: list[str]) -> list[str]:
    rest = "    " if len(paragraphs) > 1 else "  "
    return [title, *(line for text in paragraphs for line in _wrapped(text, "  ", rest))] if paragraphs else []


def _account(account: Row) -> Iterator[str]:
    """A column for each device or, if there are many, the range over them."""
    devices = account["devices"]
    if account["basis"] == "capture":
        yield "Where the time goes (the whole capture, as it has no steps)"
    else:
        yield f"Where a step goes ({plural(account['step_count'], 'step')} on {plural(len(devices), 'device')})"
    meanings = CAUSE_PHRASES | ({"transfer": "in collectives"} if account["transfer_includes_waits"] else {})
    names = [_device_name(device, devices) for device in devices]
    times = [{one["cause"]: one["duration_ns"] for one in device["causes"]} for device in devices]

    def line(label: str, mean: int, share: str, each: list[int], meaning: str = "") -> str:
        if len(devices) > MOST_COLUMNS:
            rest = f"{duration(min(each)):>12}{duration(max(each)):>12}  {names[each.index(max(each))]}"
        else:
            rest = "".join(f"{duration(ns) if ns else '-':>12}" for ns in each) if len(each) > 1 else f"  {meaning}"
        return f"  {label:<20}{duration(mean):>10}{share:>8}{rest}".rstrip()

    if len(devices) > 1:
        headings = ["least", "most"] if len(devices) > MOST_COLUMNS else names
        yield f"{'mean':>32}{'':8}{''.join(f'{heading:>12}' for heading in headings)}"
    for one in account["causes"]:
        cause, each = one["cause"], [device.get(one["cause"], 0) for device in times]
        yield line(cause, one["duration_ns"], percent(one["share"]), each, meanings[cause])
    yield line("total", account["period_ns"], "", [device["period_ns"] for device in devices])
    if account["transfer_includes_waits"]:
        yield "  `transfer` includes waiting for other ranks, where the files do not tell the two apart."


def _device_name(device: Row, devices: list[Row]) -> str:
    for word, field in (("rank", "rank"), ("device", "device_id"), ("run", "run")):
        if device[field] is not None and sum(other[field] == device[field] for other in devices) == 1:
            return f"{word} {device[field]}"
    return f"run {device['run']}/{device['device_id']}"


def _memory(diagnosis: Row) -> Iterator[str]:
    yield from (model["message"] for model in diagnosis["models"])
    if more := diagnosis["model_count"] - len(diagnosis["models"]):
        yield f"`/models` lists {plural(more, 'more model')}."
    if memory := diagnosis["memory"]:
        what = "The highest peak is" if memory["has_history"] else "The most in use at the dump is"
        place = "" if memory["place"] == "the device" else f" on {memory['place']}"
        yield f"{what} {size(memory['peak_bytes'])}: {memory['name']}{place}."
    if diagnosis["plan_errors"]:
        yield f"The memory plan has {plan_faults(diagnosis)}. `npuscope check` lists them."


def _advice(diagnosis: Row) -> Iterator[list[str]]:
    major = [one for one in diagnosis["advice"] if not one["is_minor"]]
    for place, one in enumerate(major[:SHOWN_ADVICE], 1):
        lines = [*_wrapped(f"{place}. {_heading(one)}", rest="   ")]
        lines += _wrapped(one["message"], "   ", "   ")
        for case in (cases := one["evidence"]["cases"][:SHOWN_CASES]):
            lines += _wrapped(_case(case, cases), "   - ", "     ")
        yield ["What to fix"] * (place == 1) + lines + _wrapped(f"Fix: {one['remedy']}", "   ", "   ")
    yield _section("More to fix", [_heading(one) for one in major[SHOWN_ADVICE:]])
    minor = [one for one in diagnosis["advice"] if one["is_minor"]]
    headings = [_heading(one) for one in minor]
    if any(one["measured_ns"] and not best_saving_ns(one) for one in minor):
        headings.append("A fix saves nothing if the step would then wait for other work instead.")
    yield _section("Found, but would save under 1% now", headings)


def _heading(advice: Row) -> str:
    name = f"{advice['title']} [{advice['code']}]"
    if advice["is_minor"] and advice["measured_ns"]:
        saved = time_saved(advice) if best_saving_ns(advice) else "nothing"
        return f"{name}: covers {duration(advice['measured_ns'])}, saves {saved}"
    if best_saving_ns(advice):
        return f"{name}: saves {time_saved(advice)}"
    if advice["saving_bytes"]:
        return f"{name}: saves {bytes_saved(advice)}"
    return f"{name}: saving unknown" if advice["saving_ns"] is None and advice["measured_ns"] else name


def _case(case: Row, shown: list[Row]) -> str:
    """A collective has one name on all ranks, so there the rank tells two cases apart."""
    amounts = [write(case[key]) for key, write in (("duration_ns", duration), ("bytes", size)) if case[key] is not None]
    facts = ", ".join([*amounts, *filter(None, [case["detail"]])])
    places = [f"{word} {case[key]}" for word, key in (("in", "module"), ("at", "source")) if case[key]]
    is_one_call = case["rank"] is not None and case["count"] in (None, 1)
    if is_one_call and any(one["name"] == case["name"] and one["rank"] != case["rank"] for one in shown):
        places.append(f"on rank {case['rank']}")
    return " ".join([case["name"], *[f"({facts})"] * bool(facts), *(one for one in places if case["name"] not in one)])


def _missing_input(missing: Row) -> str:
    return " ".join([f"{', '.join(missing['codes'])}:", missing["reason"], *filter(None, [missing["switch"]])])


def _passed(diagnosis: Row) -> list[str]:
    return [f"{plural(len(diagnosis['passed']), 'rule')} found nothing."] if diagnosis["passed"] else []
