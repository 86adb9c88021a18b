"""An experiment for each user, since MLflow gives permissions by experiment."""

import hmac
import secrets
from collections.abc import Callable

import mlflow
from mlflow.entities import Experiment, ViewType

from ..config import LOCAL_USER, Settings

NAME = "foldwise"
# Found by this tag, as names can be changed or taken. Its value cannot be guessed, so no other
# user can mark an experiment of their own to receive someone's runs.
OWNER_TAG = "foldwise.owner_key"


class Experiments:
    def __init__(
        self, tracking_uri: str, settings: Settings, create: Callable[[str], str] | None = None
    ) -> None:
        self._client, self._secret = mlflow.MlflowClient(tracking_uri), settings.home_id().encode()
        self._create = create or self._client.create_experiment

    def find(self, owner: str) -> str | None:
        query = f"tags.`{OWNER_TAG}` = '{self._key(owner)}'"
        found = list(self._client.search_experiments(ViewType.ALL, filter_string=query))
        if not found and owner == LOCAL_USER:
            # Releases before 0.3.0 set no tag, and several homes may share an external MLflow.
            found = list(filter(None, [self._client.get_experiment_by_name(NAME)]))
        return min((each.experiment_id for each in found), default=None)

    def find_or_create(self, owner: str) -> str:
        experiment = self.find(owner) or self._create(self._free_name(owner))
        found: Experiment = self._client.get_experiment(experiment)
        if OWNER_TAG not in found.tags:
            self.restore(experiment)
            # MLflow's UI opens this kind of experiment on its table of runs.
            kind = "custom_model_development"
            self._client.set_experiment_tag(experiment, "mlflow.experimentKind", kind)
            self._client.set_experiment_tag(experiment, OWNER_TAG, self._key(owner))
        return experiment

    def restore(self, experiment: str) -> None:
        """Undelete it if need be, since a deleted experiment accepts no runs."""
        if self._client.get_experiment(experiment).lifecycle_stage == "deleted":
            self._client.restore_experiment(experiment)

    def _free_name(self, owner: str) -> str:
        name = NAME if owner == LOCAL_USER else f"{NAME}/{owner}"
        is_taken = self._client.get_experiment_by_name(name)
        return f"{name} {secrets.token_hex(2)}" if is_taken else name

    def _key(self, owner: str) -> str:
        return hmac.digest(self._secret, owner.encode(), "sha256").hex()[:24]
