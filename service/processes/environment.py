"""The environment of the processes that we start. It keeps Ray and MLflow off the network."""

import os
import site
from pathlib import Path

from ..config import Settings

QUIET_MLFLOW = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}
_FIXED = {
    **QUIET_MLFLOW,
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    # A lower priority than the API and the runner, and a much higher one than the tracker.
    "RAY_worker_niceness": "5",
    # Tune's workers have an environment of their own, so it could not use prestarted ones.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    # Under `uv run`, Ray would pack the working folder, with its secrets, for the workers.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # The slot scheduler decides how many trials there are, and the store keeps their record.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**12),
    # Trials have the cores; idle pools of threads would spin against them.
    "OPENBLAS_NUM_THREADS": "1",
    # torch keeps compiled bfloat16 kernels for each shape; a search's many shapes would fill 1 GB.
    "LRU_CACHE_CAPACITY": "96",
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "96",
    "MPLBACKEND": "agg",
    "PYTHONUNBUFFERED": "1",
}

# Ray's default timeouts, of a minute or less, abort a start that is only slow on a busy machine.
_LONG_RAY_TIMEOUTS = {
    "RAY_gcs_server_port_wait_time_s": "600",
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "600",
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "600",
    "RAY_agent_register_timeout_ms": "600000",
    "RAY_worker_register_timeout_seconds": "600",
}

# Defaults for a single-machine Ray. Ray's own timers and counters are meant for large clusters, and
# would keep an idle machine busy.
_LOW_IDLE_RAY = {
    "RAY_raylet_report_resources_period_milliseconds": "1000",
    "RAY_raylet_check_gc_period_milliseconds": "2000",
    "RAY_io_context_event_loop_lag_collection_interval_ms": "0",
    "RAY_kill_idle_workers_interval_ms": "2000",
    "RAY_local_fs_monitor_interval_ms": "2000",
    "METRICS_RECORD_INTERVAL_S": "60",
    "RAY_event_stats": "0",
    "RAY_task_events_max_num_task_in_gcs": "5000",
    "RAY_enable_metrics_collection": "0",
}
_POSTGRES_FILES = {
    "PGPASSFILE": "~/.pgpass",
    "PGSERVICEFILE": "~/.pg_service.conf",
    "PGSSLROOTCERT": "~/.postgresql/root.crt",
    "PGSSLCERT": "~/.postgresql/postgresql.crt",
    "PGSSLKEY": "~/.postgresql/postgresql.key",
}


def child_environment(settings: Settings, runs_ray: bool) -> dict[str, str]:
    home = settings.folder("private")
    # Without this file in its home folder, Ray asks cloud metadata addresses where it is.
    if not (file := home / "ray_bootstrap_config.yaml").exists() or not file.stat().st_size:
        file.write_text("{}\n")
    environment = _LONG_RAY_TIMEOUTS | os.environ | _FIXED | settings.to_environment()
    # Packages installed with `pip --user` must still be found once HOME has moved.
    environment |= {"PYTHONUSERBASE": site.getuserbase()}
    # The tracker keeps the user's HOME if an external MLflow may need the credentials there.
    if runs_ray or not settings.mlflow_uri:
        environment["HOME"] = str(home)
    for variable, default in _POSTGRES_FILES.items():
        if (file := Path(default).expanduser()).exists():
            environment.setdefault(variable, str(file))
    environment.pop("FOLDWISE_TOKENS", None)
    # The user's downloaded pretrained models must also be found once HOME has moved.
    caches = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser()
    environment.setdefault("HF_HOME", str(caches / "huggingface"))
    if not settings.ray_address:
        environment = _LOW_IDLE_RAY | environment
        # Despite its name, this is what binds Ray to loopback.
        environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    # A cluster that we join may do without a login; one that we start never does.
    if not settings.ray_address or "RAY_AUTH_MODE" not in environment:
        environment["RAY_AUTH_MODE"] = "token"
    environment.pop("RAY_AUTH_TOKEN_PATH", None)
    return environment | {"RAY_AUTH_TOKEN": ray_token(settings)}


def ray_token(settings: Settings) -> str:
    """The secret that Ray's ports and dashboard ask for: the user's own, or this home's."""
    if token := os.environ.get("RAY_AUTH_TOKEN"):
        return token
    default = Path(os.environ.get("RAY_AUTH_TOKEN_PATH", "~/.ray/auth_token")).expanduser()
    if settings.ray_address and default.exists():
        return default.read_text().strip()
    return settings.secret(settings.folder("private") / "ray_token")
