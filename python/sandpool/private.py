"""The program that the wheel carries, and a daemon of it for one client."""

import collections
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .errors import BadRequest, DaemonUnavailable

PROGRAM = Path(__file__).with_name("bin") / "sandpool"


def main() -> None:
    os.execv(PROGRAM, ["sandpool", *sys.argv[1:]])


def _stop(process: "subprocess.Popen[bytes]", folder: str, owner: int) -> None:
    if os.getpid() == owner:
        process.terminate()
        process.wait()
        with contextlib.suppress(OSError):
            os.rmdir(folder)
    if process.stdin:
        process.stdin.close()


def _drain(lines: Iterable[bytes]) -> None:
    collections.deque(lines, maxlen=0)


class PrivateDaemon:
    """It ends with this object, and with this process however that ends."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        # A socket's path must be short, which TMPDIR need not be.
        folder = tempfile.mkdtemp(prefix="sandpool-", dir="/tmp")
        self.url = f"unix:{folder}/socket"
        settings = json.dumps(
            {**config, "server": {"drain": 0, **config.get("server", {})}}, default=str, ensure_ascii=False
        )
        argv = [str(PROGRAM), "serve", "--private", "--listen", self.url, "--set", settings]
        try:
            # In a session of its own, so that Ctrl-C is the caller's to deal with.
            self.process = subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, start_new_session=True
            )
        except OSError as error:
            shutil.rmtree(folder)
            raise DaemonUnavailable(f"cannot start {PROGRAM}: {error.strerror}; install sandpool with pip") from error
        self.stop = weakref.finalize(self, _stop, self.process, folder, os.getpid())
        said = b""
        for said in self.process.stderr or ():
            if said.startswith(b"sandpool: listening on "):
                threading.Thread(target=_drain, args=[self.process.stderr], daemon=True).start()
                return
        self.stop()
        if (cause := said.removeprefix(b"sandpool: --set:1: ")) != said:
            raise BadRequest(f"bad setting: {cause.decode(errors='replace').strip()}")
        raise DaemonUnavailable(said.decode(errors="replace").strip() or "the private daemon ended as it started")
