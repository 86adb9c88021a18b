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


@contextlib.contextmanager
def postgres_server():
    """Yields a function that makes an empty database and returns its URL."""
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    port, made = free_port(0), []
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(name, *arguments):
            subprocess.run(
                [program(name), *arguments],
                user=user,
                cwd=folder,
                check=True,
                stdout=subprocess.DEVNULL,
            )

        def new_database():
            made.append(f"test{len(made)}")
            run("createdb", "-h", "127.0.0.1", "-p", str(port), "-U", "tester", made[-1])
            return f"postgresql://tester@127.0.0.1:{port}/{made[-1]}"

        run(
            "initdb",
            "-D",
            "data",
            "-U",
            "tester",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
            "--no-locale",
        )
        run(
            "pg_ctl",
            "-D",
            "data",
            "-l",
            "log",
            "-o",
            f"-F -h 127.0.0.1 -p {port} -k {folder}",
            "start",
        )
        try:
            yield new_database
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "stop")
