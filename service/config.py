"""The `FOLDWISE_*` variables, and the layout of the home folder."""

import contextlib
import os
import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs

from .errors import Invalid

# The owner of every job when no tokens are set, and of the jobs of `foldwise run`.
LOCAL_USER = "local"


def users_from_environment() -> dict[str, str]:
    """Map each token to its user. Error messages never quote a token."""
    users: dict[str, str] = {}
    entries = os.environ.get("FOLDWISE_TOKENS", "").replace(",", " ").split()
    for position, entry in enumerate(entries, 1):
        match = re.fullmatch(r"([\w.@-]+)[:=]([!-~]+)", entry)
        if not match or match[2] in users:
            raise Invalid(
                f"Entry {position} of FOLDWISE_TOKENS must be name:token, with a token of its "
                "own, as in alice:TOKEN1,bob:TOKEN2."
            )
        users[match[2]] = match[1]
    return users


def _with_absolute_path(url: str) -> str:
    """Make a SQLite path absolute, since child processes have another working directory."""
    path = url.removeprefix("sqlite:///")
    return url if path == url else f"sqlite:///{Path(path).absolute()}"


def _listed(variable: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, os.environ.get(variable, "").split(","))))


def _parse_memory(given: str | None) -> int | None:
    if not given:
        return None
    from pydantic import ByteSize, TypeAdapter  # too slow to import for every command

    with contextlib.suppress(ValueError):
        if (size := TypeAdapter(ByteSize).validate_python(given)) >= 2**29:
            return int(size)
    raise Invalid(f"FOLDWISE_MEMORY={given!r} must be a size such as 8GiB, and at least 512MiB.")


@dataclass(frozen=True)
class Settings:
    home: Path
    database: str | None = None
    ray_address: str | None = None
    mlflow_uri: str | None = None
    mlflow_database: str | None = None
    cpus: int | None = None
    memory: int | None = None  # bytes for this machine's trials
    # The URLs for browsers, if they differ from those that the service uses.
    mlflow_link: str | None = None
    dashboard_link: str | None = None
    # The pretrained models that jobs may use.
    text_models: tuple[str, ...] = ()
    image_models: tuple[str, ...] = ()
    users: tuple[str, ...] = ()  # those with a token; set only in a service and its children

    @classmethod
    def from_environment(cls) -> "Settings":
        home = os.environ.get("FOLDWISE_HOME") or platformdirs.user_data_dir("foldwise")
        cpus = os.environ.get("FOLDWISE_CPUS")
        if cpus and not cpus.isdecimal():
            raise Invalid(f"FOLDWISE_CPUS={cpus!r} must be a whole number of cores.")
        return cls(
            home=Path(home).expanduser().resolve(),
            database=_with_absolute_path(os.environ.get("FOLDWISE_DATABASE_URL", "")) or None,
            ray_address=os.environ.get("FOLDWISE_RAY_ADDRESS") or None,
            mlflow_uri=_with_absolute_path(os.environ.get("FOLDWISE_MLFLOW_URI", "")) or None,
            mlflow_database=_with_absolute_path(os.environ.get("FOLDWISE_MLFLOW_DATABASE_URL", ""))
            or None,
            cpus=int(cpus) if cpus else None,
            memory=_parse_memory(os.environ.get("FOLDWISE_MEMORY")),
            mlflow_link=os.environ.get("FOLDWISE_MLFLOW_LINK") or None,
            dashboard_link=os.environ.get("FOLDWISE_DASHBOARD_LINK") or None,
            text_models=_listed("FOLDWISE_TEXT_MODELS"),
            image_models=_listed("FOLDWISE_IMAGE_MODELS"),
            users=tuple(os.environ.get("_FOLDWISE_USERS", "").split()),
        )

    def to_environment(self) -> dict[str, str]:
        return {
            "FOLDWISE_HOME": str(self.home),
            "FOLDWISE_DATABASE_URL": self.database or "",
            "FOLDWISE_RAY_ADDRESS": self.ray_address or "",
            "FOLDWISE_MLFLOW_URI": self.mlflow_uri or "",
            "FOLDWISE_MLFLOW_DATABASE_URL": self.mlflow_database or "",
            "FOLDWISE_MEMORY": str(self.memory or ""),
            "FOLDWISE_CPUS": "" if self.cpus is None else str(self.cpus),
            "FOLDWISE_TEXT_MODELS": ",".join(self.text_models),
            "FOLDWISE_IMAGE_MODELS": ",".join(self.image_models),
            "_FOLDWISE_USERS": " ".join(self.users),
        }

    @property
    def public_mlflow_url(self) -> str | None:
        """An external MLflow server's URL, without any credentials."""
        parts = urlsplit(self.mlflow_uri or "")
        if parts.scheme not in ("http", "https"):
            return None
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")

    def redact(self, text: str) -> str:
        for url in (self.database, self.mlflow_uri, self.mlflow_database):
            if url and (password := urlsplit(url).password):
                text = text.replace(password, "***")
        return text

    def folder(self, *names: str) -> Path:
        """A folder in the home, made if need be. The home is private to its owner."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = self.home.joinpath(*names)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def make_private(self) -> None:
        """Restrict an existing home to its owner. If we may not, its subfolders still are."""
        with contextlib.suppress(PermissionError):
            self.folder().chmod(0o700)

    def home_id(self) -> str:
        """A secret that stays with the home when it is moved."""
        return self.secret(self.folder() / "id")

    def secret(self, file: Path) -> str:
        """The random text in `file`, which is created on first use."""
        from filelock import FileLock  # too slow to import for every command

        with FileLock(self.folder("locks") / file.name):
            if not file.exists() or not file.stat().st_size:
                file.touch(mode=0o600)
                file.write_text(secrets.token_hex(32))
        return file.read_text().strip()

    def run_artifacts(self, experiment: str, run: str) -> Path:
        """The artifact folder of a run in the built-in MLflow."""
        return self.home / "mlflow" / "artifacts" / experiment / run / "artifacts"

    def dataset_file(self, dataset: str) -> Path:
        return self.folder("datasets") / f"{dataset}.parquet"

    def embeddings_folder(self, dataset: str) -> Path:
        return self.folder("datasets") / f"{dataset}-embeddings"

    def code_file(self, digest: str) -> Path:
        return self.folder("code") / f"{digest}.zip"

    def job_folder(self, job: str) -> Path:
        return self.home / "jobs" / job

    def version_folder(self, job: str, version: int) -> Path:
        """Holds one model version, and the held-out predictions behind its estimate."""
        return self.job_folder(job) / (f"v{version}" if version > 1 else "")

    def model_folder(self, job: str, version: int = 1) -> Path:
        return self.version_folder(job, version) / "model"

    def log_file(self, name: str) -> Path:
        return self.folder("logs") / f"{name}.log"
