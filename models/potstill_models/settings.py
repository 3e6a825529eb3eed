"""Settings, read from `POTSTILL_*` environment variables."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from potstill import local
from potstill.errors import PotstillError
from potstill.limits import Limits


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="POTSTILL_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Field(default_factory=local.data_dir)
    database_url: str | None = Field(default=None, repr=False)
    broker_url: str | None = Field(default=None, repr=False)
    storage_url: str | None = None
    lease_seconds: Annotated[float, Field(ge=1)] = 30
    bootstrap_key: SecretStr | None = None
    max_upload_bytes: Annotated[int, Field(ge=1)] = 50 * 2**30

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().resolve()

    @property
    def embedded(self) -> bool:
        return self.database_url is None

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
