"""Imports the ranks of a simulated job, and asks about them."""

import random
import tempfile
from pathlib import Path

from npuscope.services.declarations import declared_lists
from npuscope.services.paging import PageQuery
from tests.importer.test_formats import imported
from tests.synthetic.distributed import HOST_RANKS
from tests.synthetic.distributed_files import write_rank


def skew_of(job, rank):
    """Hosts are up to two minutes apart, and the devices of one host up to 25 µs."""
    host, device = (random.Random(f"{job.seed} {place}") for place in (f"host {rank // (HOST_RANKS // 2)}", rank))
    return host.randint(-60 * 10**9, 60 * 10**9) + device.randint(-12_500, 12_500)


def profile_from(write):
    with tempfile.TemporaryDirectory() as folder:
        return imported(write, Path(folder))


def uploaded(job, forms, metadata=True):
    """`forms` gives the form of each uploaded rank, or one form for all."""
    forms = dict.fromkeys(range(job.size), forms) if isinstance(forms, str) else forms
    return profile_from(
        lambda folder: [
            write_rank(folder, job, rank, form, skew_of(job, rank), metadata) for rank, form in forms.items()
        ]
    )


def ask(profile, name, **filters):
    listing = declared_lists()[name]
    return listing(profile, listing.filter(**filters)).page(PageQuery(limit=10_000))


def stragglers(profile):
    return sorted(row["rank"] for row in ask(profile, "stragglers")["items"])


def slow_links(profile):
    return [(row["source_rank"], row["target_rank"]) for row in ask(profile, "links", slow=True)["items"]]
