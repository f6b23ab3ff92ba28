"""The performance settings that each run was profiled under."""

from pydantic import BaseModel

from npuscope.schema.tables import STORED
from npuscope.services.declarations import listing, row_of
from npuscope.services.paging import Filter, Integer, Page, Selection
from npuscope.storage.profile import Profile


class SettingFilter(Filter):
    run: Integer | None = None


@row_of(STORED["settings"], ["run", "name", "value"])
class Setting(BaseModel):
    pass


@listing("/settings", Page[Setting], tag="profiles")
def list_settings(profile: Profile, query: SettingFilter) -> Selection:
    """The environment variables that bear on performance. Any others can hold secrets, and are never stored."""
    settings = profile.tables["settings"]
    return Selection(settings, query.conditions(settings))
