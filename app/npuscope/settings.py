"""Every setting, read from flags or NPUSCOPE_* variables."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from npuscope.errors import CannotStart
from npuscope.limits import GIB, Limits

Loaded = TypeVar("Loaded", bound=BaseSettings)

CLUSTER_EXTRA = ("obstore", "procrastinate", "psycopg")


def _split_commas(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


CommaSeparated = Annotated[list[str], NoDecode, BeforeValidator(_split_commas)]


def _user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "npuscope")  # noqa: PTH111


class LocalSettings(BaseSettings):
    """What applies with no server too."""

    model_config = SettingsConfigDict(
        env_prefix="NPUSCOPE_", env_nested_delimiter="_", env_nested_max_split=1, env_ignore_empty=True
    )

    cache_dir: Path = Field(default_factory=_user_cache)
    cache_bytes: PositiveInt = 20 * GIB
    max: Limits = Limits()
    """Set one by one, as in NPUSCOPE_MAX_UPLOAD_BYTES."""


class Settings(LocalSettings):
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Field(default_factory=lambda: Path.home() / ".npuscope")
    demo: bool = False
    workers: PositiveInt = 2
    token: SecretStr | None = None
    read_token: SecretStr | None = None
    allowed_hosts: CommaSeparated = []
    cors_origins: CommaSeparated = []
    retention_days: PositiveFloat | None = None
    retention_bytes: PositiveInt | None = None
    database_url: SecretStr | None = None
    store_url: SecretStr | None = None
    stall_seconds: PositiveFloat = 30
    """How long a cluster's worker may be silent before its jobs go to another."""
    log_format: Literal["auto", "text", "json"] = "auto"

    def require_cluster(self) -> None:
        """Call this before anything that needs the `cluster` extra is imported."""
        urls = {"NPUSCOPE_DATABASE_URL": self.database_url, "NPUSCOPE_STORE_URL": self.store_url}
        if unset := [name for name, url in urls.items() if url is None]:
            raise CannotStart(
                f"Set {' and '.join(unset)}. A cluster needs both a database (postgresql://USER:PASSWORD@HOST/NAME) "
                "and a store (s3://BUCKET or file:///FOLDER); one machine needs neither."
            )
        if missing := [name for name in CLUSTER_EXTRA if find_spec(name) is None]:
            raise CannotStart(
                f"A cluster needs {', '.join(missing)}. "
                "Install npuscope with its cluster extra: pip install '.[cluster]'."
            )


def load_settings(**flags: Any) -> Settings:
    """Flags that are not None win over variables."""
    return _load(Settings, {name: value for name, value in flags.items() if value is not None})


def load_local_settings() -> LocalSettings:
    return _load(LocalSettings, {})


def _load(kind: type[Loaded], flags: dict[str, Any]) -> Loaded:
    try:
        return kind(**flags)
    except ValidationError as error:
        faults = [f"NPUSCOPE_{'_'.join(map(str, fault['loc'])).upper()}: {fault['msg']}." for fault in error.errors()]
        raise CannotStart(" ".join(faults)) from None
