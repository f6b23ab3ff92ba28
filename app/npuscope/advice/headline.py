"""The one sentence that a diagnosis leads with."""

from npuscope.advice.wording import cause_phrase, duration, first_sentence, percent, plural, size
from npuscope.schema.json_values import Row

MINOR_SHARE, LARGE_SHARE = 0.01, 0.2
_OF_TIME = "host", "kernels", "communication"
_INCOMPLETE = "This profile is incomplete, so what follows rests on part of it."


def best_saving_ns(advice: Row) -> int:
    """The saving that the diagnosis shows."""
    return advice["shared_saving_ns" if needs_every_rank(advice) else "saving_ns"] or 0


def in_order(advice: list[Row]) -> list[Row]:
    """Failures, then the largest saving. A straggler comes after the fault of its own that best explains its delay."""
    ordered = sorted(advice, key=lambda one: (not one["is_failure"], -best_saving_ns(one)))
    for place, late in enumerate(ordered):
        if late["code"] == "straggler" and (cause := next((one for one in ordered if _explains(one, late)), None)):
            ordered.insert(min(place, ordered.index(cause)), ordered.pop(ordered.index(cause)))
            break
    return ordered


def _explains(fault: Row, late: Row) -> bool:
    ranks = set(fault["evidence"]["ranks"])
    is_its_own = fault["topic"] in ("host", "kernels") and bool(ranks) and ranks <= set(late["evidence"]["ranks"])
    return is_its_own and 2 * best_saving_ns(fault) >= best_saving_ns(late) > 0


def is_minor(advice: Row, account: Row | None) -> bool:
    if account is None or advice["saving_ns"] is None or advice["saving_bytes"] or advice["is_failure"]:
        return False
    return bool(best_saving_ns(advice) < MINOR_SHARE * account["period_ns"])


def headline(diagnosis: Row) -> str:
    sentence = _verdict(diagnosis)
    return f"{sentence}." if diagnosis["complete"] else f"{_INCOMPLETE} {sentence}."


def _verdict(diagnosis: Row) -> str:
    advice, stragglers, memory = diagnosis["advice"], diagnosis["stragglers"], diagnosis["memory"]
    if advice and advice[0]["is_failure"]:
        return first_sentence(advice[0]["message"])
    if diagnosis["account"]:
        return _about_the_step(diagnosis)
    if diagnosis["plan_errors"]:
        return f"The memory plan is not sound: its checks found {plan_faults(diagnosis)}"
    if diagnosis["models"] and (not advice or advice[0]["topic"] == "model"):
        return _about_the_model(diagnosis)
    if advice:
        return first_sentence(advice[0]["message"])
    if stragglers:
        return first_sentence(stragglers["message"])
    if memory and not memory["has_history"]:
        return f"Memory held {size(memory['peak_bytes'])} at the dump. With no history, its peak is not known"
    if memory:
        return f"Memory peaks at {size(memory['peak_bytes'])}{_nothing_found(diagnosis, 'anything to fix')}"
    why = ", and no rule could run" if diagnosis["not_run"] and not diagnosis["passed"] else ""
    return f"There is nothing to diagnose: this profile has no device time and no memory peak{why}"


def plan_faults(diagnosis: Row) -> str:
    more = diagnosis["unlisted_findings"]
    return plural(diagnosis["plan_errors"], "error") + (f" and {plural(more, 'more finding')}" if more else "")


def _about_the_model(diagnosis: Row) -> str:
    """The size leads, unless a fix would save a large share of it. Most of a model is often weights."""
    model, count = diagnosis["models"][0], diagnosis["model_count"]
    best = max(diagnosis["advice"], key=lambda one: one["saving_bytes"] or 0, default=None)
    needs = first_sentence(model["message"]) + (f" (one of {plural(count, 'model')})" if count > 1 else "")
    if best is None or not best["saving_bytes"]:
        return needs
    if model["total_bytes"] and count == 1 and best["saving_bytes"] >= LARGE_SHARE * model["total_bytes"]:
        saved = f"{bytes_saved(best)} of the model's {size(model['total_bytes'])}"
        return f"{first_sentence(best['message'])}; fixing that would save {saved}"
    return f"{needs}; the best fix found, `{best['code']}`, would save {bytes_saved(best)}"


def bytes_saved(advice: Row) -> str:
    return f"{'at most' if advice['saving_basis'] == 'upper_bound' else 'about'} {size(advice['saving_bytes'])}"


def _about_the_step(diagnosis: Row) -> str:
    """The best fix leads, unless a much larger loss has no fix."""
    account, period = diagnosis["account"], duration(diagnosis["account"]["period_ns"])
    whole = f"the {period} step" if account["basis"] == "step" else f"the capture's {period}"
    best = next((one for one in diagnosis["advice"] if best_saving_ns(one) and not one["is_minor"]), None)
    loss = next((one for one in account["causes"] if one["cause"] != "compute" and one["share"] >= LARGE_SHARE), None)
    if best and (loss is None or 2 * best_saving_ns(best) >= loss["duration_ns"]):
        # Those findings give a share of the host's step, which can be shorter than the account's.
        of_what = "" if best["topic"] == "communication" else f" of {whole}"
        return f"{first_sentence(best['message'])}; fixing that would save {time_saved(best, of_what)}"
    largest = loss or account["causes"][0]
    doing = cause_phrase(largest["cause"], account["transfer_includes_waits"])
    return f"The device spends {percent(largest['share'])} of {whole} {doing}{_what_was_found(diagnosis, best)}"


def _what_was_found(diagnosis: Row, best: Row | None) -> str:
    """The end of a headline that leads with a cause."""
    timed = [one for one in diagnosis["advice"] if one["topic"] in _OF_TIME]
    unweighed = max((one for one in timed if one["saving_ns"] is None), key=_cost_ns, default=None)
    if unweighed and (not best or _overshadows(unweighed, best)):
        found = f"may explain {duration(_cost_ns(unweighed))}" if _cost_ns(unweighed) else "was found"
        return f"; `{unweighed['code']}` {found}, but what fixing it would save is unknown"
    if best:
        return f"; the best fix found, `{best['code']}`, would save {time_saved(best)}"
    if large := [one for one in timed if _cost_ns(one) >= LARGE_SHARE * diagnosis["account"]["period_ns"]]:
        one = max(large, key=best_saving_ns)
        saved = f"only {time_saved(one)}" if best_saving_ns(one) else "nothing"
        return f"; `{one['code']}` covers {duration(_cost_ns(one))}, but fixing it would save {saved}"
    return _nothing_found(diagnosis, "a fix that would save 1% of it")


def _cost_ns(advice: Row) -> int:
    return advice["measured_ns"] or 0


def _overshadows(unweighed: Row, best: Row) -> bool:
    """Two findings of one topic often describe the same time, as a straggler and its pipeline stage do."""
    return bool(unweighed["topic"] != best["topic"]) and _cost_ns(unweighed) > 2 * best_saving_ns(best)


def needs_every_rank(advice: Row) -> bool:
    """Most of its saving depends on ranks that the profile lacks."""
    return bool((advice["shared_saving_ns"] or 0) > 2 * (advice["saving_ns"] or 0))


def time_saved(advice: Row, of_what: str = "") -> str:
    if needs_every_rank(advice):
        most = duration(advice["shared_saving_ns"])
        return f"at most {most}{of_what}, if the ranks that were not captured get the same fix"
    bound = "at most" if advice["saving_basis"] == "upper_bound" else "about"
    return f"{bound} {duration(advice['saving_ns'])}{of_what}"


def _nothing_found(diagnosis: Row, what: str) -> str:
    if not diagnosis["passed"] and not diagnosis["advice"]:
        return ", and no rule could judge it"
    return f", and no rule {'that could run ' if diagnosis['not_run'] else ''}found {what}"
