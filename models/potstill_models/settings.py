"""Settings, read from `POTSTILL_*` environment variables."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, IPvAnyNetwork, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from potstill import local
from potstill.errors import PotstillError
from potstill.limits import Limits
from potstill.spec.parts import Uri

Seconds = Annotated[float, Field(ge=1, le=10**9)]
_DAY = 24 * 3600


def _machine_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="POTSTILL_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Field(default_factory=local.data_dir)
    database_url: str | None = Field(None, pattern=r"^(postgres|sqlite)[\w+]*://", repr=False)
    broker_url: str | None = Field(None, pattern=r"^rediss?://", repr=False)
    storage_url: str | None = Field(None, pattern=r"^(s3://|file://|[^:]*$)")
    lease_seconds: Seconds = 30
    bootstrap_key: SecretStr | None = None

    hub: bool = True
    hub_token: SecretStr | None = None
    preload: bool = True
    allow_unconfined: bool = False

    log_format: Literal["text", "json"] | None = None
    uri_prefixes: dict[str, list[Uri]] = {}
    webhook_networks: list[IPvAnyNetwork] = []
    retry_seconds: Seconds = 5
    mlflow_url: str | None = Field(None, repr=False)

    max_upload_bytes: PositiveInt = 50 * 2**30
    max_json_bytes: PositiveInt = 2**20
    max_json_depth: PositiveInt = 32
    max_project_bytes: PositiveInt = 2**40
    max_queued_jobs: PositiveInt = 10_000
    max_runner_bytes: PositiveInt = Field(default_factory=_machine_memory)
    max_runner_seconds: Seconds = 7 * _DAY
    max_silence_seconds: Seconds = 3600

    garbage_seconds: Seconds = _DAY
    label_cache_seconds: Seconds = 30 * _DAY

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().resolve()

    @property
    def embedded(self) -> bool:
        return self.database_url is None

    @property
    def json_logs(self) -> bool:
        return self.log_format == "json" if self.log_format else not self.embedded

    @property
    def sweep_seconds(self) -> float:
        return self.lease_seconds / 3

    def folder(self, name: str = "") -> Path:
        """A folder under the data folder, which only its owner may enter."""
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.data_dir / name).mkdir(mode=0o700, exist_ok=True)
        return self.data_dir / name


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problems = (f"POTSTILL_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise PotstillError("bad_setting", "; ".join(problems)) from None
    except SettingsError as error:
        name = str(error).split('"')[1].upper()
        raise PotstillError("bad_setting", f"POTSTILL_{name}: write it as JSON") from None
