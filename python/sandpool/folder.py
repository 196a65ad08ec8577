"""A folder on this host that stands in for a shared one. Paths come from the sandbox, so no link is ever followed."""

import contextlib
import os
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path

from .client import Session
from .errors import BadRequest, NotFound
from .results import Result

MOST_FILES = 10_000

Stamp = tuple[int, int, int]


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_ctime_ns


class SharedFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._in_sandbox: dict[str, Stamp] = {}  # as each was here when the two last agreed
        self.only_here: set[str] = set()

    def forget(self) -> None:
        """For a new sandbox."""
        self._in_sandbox.clear()

    @contextlib.contextmanager
    def _parent(self, path: str, create: bool = False) -> Iterator[tuple[int, str]]:
        *folders, name = path.split("/")
        if {*folders, name} & {"", ".", ".."}:
            raise OSError(f"{path!r} is not inside the folder")
        with contextlib.ExitStack() as stack:
            parent = os.open(self.root, os.O_PATH | os.O_DIRECTORY)
            stack.callback(os.close, parent)
            for folder in folders:
                if create:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(folder, dir_fd=parent)
                parent = os.open(folder, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
                stack.callback(os.close, parent)
            yield parent, name

    def write(self, path: str, data: bytes) -> Stamp:
        """A new file takes the name, so that a link there is replaced and not written through."""
        with self._parent(path, create=True) as (parent, name):
            arriving = f".sandpool-{uuid.uuid4().hex}"
            try:
                with open(os.open(arriving, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=parent), "wb") as file:
                    file.write(data)
                os.replace(arriving, name, src_dir_fd=parent, dst_dir_fd=parent)
            except OSError:
                with contextlib.suppress(OSError):
                    os.unlink(arriving, dir_fd=parent)
                raise
            return _stamp(os.lstat(name, dir_fd=parent))

    def _walk(self, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
        for entry in list(os.scandir(self.root / prefix)):
            if entry.is_dir(follow_symlinks=False):
                yield from self._walk(f"{prefix}{entry.name}/")
            elif entry.is_file(follow_symlinks=False) and prefix + entry.name not in self.only_here:
                with contextlib.suppress(FileNotFoundError):
                    yield prefix + entry.name, entry.stat(follow_symlinks=False)

    def send(self, session: Session) -> None:
        here: dict[str, os.stat_result] = {}
        for path, status in self._walk():
            here[path] = status
            if len(here) > MOST_FILES:
                raise BadRequest(
                    f"{self.root} holds over {MOST_FILES:,} files; give a work_dir with only what the code needs"
                )
        for path in self._in_sandbox.keys() - here.keys():
            with contextlib.suppress(NotFound, BadRequest):
                session.delete(path)
            del self._in_sandbox[path]
        for path, status in here.items():
            if self._in_sandbox.get(path) != _stamp(status):
                with (
                    self._parent(path) as (parent, name),
                    open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=parent), "rb") as file,
                ):
                    session.upload(path, file, executable=bool(status.st_mode & stat.S_IXUSR))
                self._in_sandbox[path] = _stamp(status)

    def receive(self, session: Session, result: Result) -> list[str]:
        """Gives a line for each file that could not be brought back."""
        faults = [f"{result.files_omitted} files were past the limits, and were not copied to work_dir"] * bool(
            result.files_omitted
        )
        there = session.files() if self._in_sandbox else {}
        # A full list may have left some out.
        for path in self._in_sandbox.keys() - there.keys() if len(there) < MOST_FILES and not faults else ():
            stamp = self._in_sandbox.pop(path)
            with contextlib.suppress(OSError), self._parent(path) as (parent, name):
                if _stamp(os.lstat(name, dir_fd=parent)) == stamp:
                    os.unlink(name, dir_fd=parent)
        for file in result.files:
            try:
                data = session.download(file.path)
            except NotFound:  # a background process has removed it since
                continue
            try:
                self._in_sandbox[file.path] = self.write(file.path, data)
            except OSError as error:
                faults.append(f"{file.path} was not copied to work_dir: {error.strerror or error}")
        return faults
