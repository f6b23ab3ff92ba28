"""Sums up a profile that was uploaded or opened."""

import npuscope
from npuscope.cli.terminal import duration, plain

COUNTED = {"tasks": "task", "slices": "slice", "lifetimes": "memory lifetime", "graphs": "graph", "findings": "finding"}
NOTES_SHOWN = 10


def summarise(profile: "npuscope.Profile") -> str:
    counts, ranks, length = (profile.summary[key] for key in ("counts", "ranks", "duration_ns"))
    facts = [f"{counts[key]:,} {noun}{'s' * (counts[key] != 1)}" for key, noun in COUNTED.items() if counts[key]]
    facts += [f"{len(ranks)} ranks"] if len(ranks) > 1 else []
    facts += [duration(length)] if length else []
    notes = [note for note in profile.get("/report")["notes"] if note["severity"] != "info"]
    facts = facts if profile.complete else ["INCOMPLETE", *facts]
    lines = [f"{profile.name} is ready as {profile.id}: {', '.join(facts)}"]
    lines += [f"{note['severity']}: {note['message']}" for note in notes[:NOTES_SHOWN]]
    lines += [f"and {len(notes) - NOTES_SHOWN} more notes in the report"] if len(notes) > NOTES_SHOWN else []
    return "\n".join(map(plain, lines))
