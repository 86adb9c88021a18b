"""A throwaway PostgreSQL server."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from foldwise.service.processes.ports import free_port


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return str(debian[-1]) if debian else shutil.which(name) or name


class Postgres:
    def __init__(self, folder):
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        self._folder, self._port, self._databases = folder, free_port(0), 0
        if self._user:
            shutil.chown(folder, self._user)
        options = ["--auth=trust", "--encoding=UTF8", "--no-sync", "--no-locale"]
        self._run("initdb", "-D", "data", "-U", "tester", *options)

    def start(self):
        options = f"-F -h 127.0.0.1 -p {self._port} -k {self._folder}"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "start")

    def stop(self):
        """As in a crash."""
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "stop")

    def new_database(self):
        """The URL of an empty one."""
        self._databases += 1
        name = f"test{self._databases}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self._port), "-U", "tester", name)
        return f"postgresql://tester@127.0.0.1:{self._port}/{name}"

    def _run(self, name, *arguments):
        options = {"user": self._user, "cwd": self._folder, "stdout": subprocess.DEVNULL}
        subprocess.run([program(name), *arguments], check=True, **options)


@contextlib.contextmanager
def postgres_server():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()
