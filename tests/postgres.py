"""A real PostgreSQL server on loopback, in a scratch folder."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path

PASSWORD = "hunter2-of-the-tests"


def programs():
    """The folder with initdb and pg_ctl. Debian keeps them off the PATH."""
    on_path = [Path(found).resolve() for found in [shutil.which("initdb")] if found]
    return next((path.parent for path in [*on_path, *Path("/usr/lib/postgresql").glob("*/bin/initdb")]), None)


class Server:
    def __enter__(self):
        # In memory if there is room: deleting its thousands of files from a disk can outlast the tests.
        memory = Path("/dev/shm")
        is_roomy = os.access(memory, os.W_OK) and shutil.disk_usage(memory).free > 2**31
        self.folder, self._user, self._numbers = Path(tempfile.mkdtemp(dir=memory if is_roomy else None)), {}, count()
        (self.folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # the server refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self.folder, self.folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        self._run("initdb", "-U", "ada", "-A", "md5", "--pwfile=password", "-E", "UTF8", "--no-locale", "--no-sync")
        with (self.folder / "data" / "postgresql.conf").open("a") as settings:
            settings.write(f"listen_addresses = '127.0.0.1'\nport = {self.port}\nunix_socket_directories = ''\n")
            settings.write("fsync = off\n")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def _run(self, program, *arguments):
        command = [programs() / program, "-D", "data", *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self._user)
        assert done.returncode == 0, done.stderr

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log", "log")

    def stop(self):
        """Without warning, as in a crash."""
        self._run("pg_ctl", "stop", "--wait", "--mode", "immediate")

    def url(self, database):
        return f"postgresql://ada:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty schema, which is much quicker to make than a database."""
        import psycopg

        name = f"store{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url('postgres')}?options=-csearch_path%3D{name}"
