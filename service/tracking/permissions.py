"""With tokens: MLflow's own users and permissions, kept in step with the service's users."""

import configparser
import os
import secrets
from pathlib import Path
from urllib.parse import unquote

import flask
import mlflow
from mlflow.entities import ViewType
from werkzeug.datastructures import Authorization

from ..config import LOCAL_USER, Settings
from . import USER_HEADER
from .backend import Backend, sqlite_uri
from .experiments import OWNER_TAG
from .paging import all_pages


def authenticate() -> Authorization | flask.Response:
    """MLflow calls this for each request. Only the API, which checks tokens, can reach it."""
    if user := flask.request.headers.get(USER_HEADER):
        return Authorization("basic", {"username": unquote(user)})
    return flask.Response("Call MLflow through the service.", 401)


class Permissions:
    def __init__(self, settings: Settings, backend: Backend, scratch: Path) -> None:
        database = sqlite_uri(settings.folder("mlflow") / "auth.db")
        _configure(database, scratch / "auth.ini")
        # Only now, since it reads that configuration as it is imported.
        from mlflow.server.auth.sqlalchemy_store import SqlAlchemyStore

        self._users, self._store = settings.users, SqlAlchemyStore()
        self._store.init_db(database)
        for user in self._users:
            if not self._store.has_user(user):
                self._store.create_user(user, _unused_password())
        self._grant_unowned(backend)

    def grant(self, kind: str, name: str, owner: str | None) -> None:
        """Let `owner` manage an experiment or a registered model, unless someone already can."""
        if (
            owner
            and owner in self._users
            and not self._store.list_per_user_grants_for_resource([kind], [name])
        ):
            self._store.grant_user_permission(owner, kind, name, "MANAGE")

    def _grant_unowned(self, backend: Backend) -> None:
        """What was made without tokens goes to the user whose job it came from, or to `local`."""
        client = mlflow.MlflowClient(backend.uri, backend.uri)
        owners: dict[str, str | None] = {
            backend.experiments.find_or_create(user): user for user in {*self._users, LOCAL_USER}
        }
        for each in all_pages(client.search_experiments, view_type=ViewType.ALL):
            # The experiment of a user who has no token at present waits for that user.
            owners.setdefault(each.experiment_id, None if OWNER_TAG in each.tags else LOCAL_USER)
            self.grant("experiment", each.experiment_id, owners[each.experiment_id])
        # The user who registered a name's first version keeps the name.
        versions = all_pages(client.search_model_versions, order_by=["version_number DESC"])
        for each in {version.name: version for version in versions}.values():
            query = f"attributes.run_id = '{each.run_id}'"
            is_id = (each.run_id or "").isalnum()
            runs = client.search_runs(list(owners), query, ViewType.ALL) if is_id else []
            owner = owners[runs[0].info.experiment_id] if runs else LOCAL_USER
            self.grant("registered_model", each.name, owner)


def _configure(database: str, file: Path) -> None:
    config = configparser.ConfigParser()
    config["mlflow"] = {
        "default_permission": "NO_PERMISSIONS",
        "database_uri": database.replace("%", "%%"),
        "authorization_function": f"{__name__}:authenticate",
    }
    with file.open("w") as text:
        config.write(text)
    os.environ.update(
        MLFLOW_AUTH_CONFIG_PATH=str(file),
        # MLflow wants an administrator. No user's name has a space, so nobody can be this one.
        MLFLOW_AUTH_ADMIN_USERNAME="no administrator",
        MLFLOW_AUTH_ADMIN_PASSWORD=_unused_password(),
        MLFLOW_FLASK_SERVER_SECRET_KEY=secrets.token_hex(32),
        MLFLOW_BASIC_AUTH_FAIL_CLOSED="true",
        # These would let a user have the service call other hosts, or run commands.
        MLFLOW_ENABLE_AI_GATEWAY="false",
        MLFLOW_ENABLE_REMOTE_ASSISTANT="false",
    )


def _unused_password() -> str:
    return secrets.token_hex(16)
