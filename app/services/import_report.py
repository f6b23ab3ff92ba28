"""The import report, as served."""

import msgspec

from app.services.analysis.missing import missing_views
from app.services.paging import Row
from app.services.profile import Profile

SEVERITIES = ("error", "warning", "info")


def import_report(profile: Profile) -> Row:
    report = profile.manifest.report
    notes = sorted([*report.notes.values(), *missing_views(profile)], key=lambda note: SEVERITIES.index(note.severity))
    files = sorted(report.files.values(), key=lambda file: file.path)
    return {"files": msgspec.to_builtins(files), "notes": msgspec.to_builtins(notes)}
