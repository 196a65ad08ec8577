"""A folder on this host that stands in for a shared one. Paths come from the sandbox, so no link is ever followed."""

import contextlib
import os
import re
import stat
import uuid
from collections.abc import Iterator
from pathlib import Path

from .client import Session
from .errors import BadRequest, NotFound
from .results import Result

MOST_FILES = 10_000
# The adapters keep each block under such a name, as the executors that they replace do. These are not sent.
KEPT_SOURCE = re.compile(r"tmp_code_[0-9a-f]{32,64}\.[\w.]+")

Stamp = tuple[int, int, int]


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_ctime_ns


class SharedFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._in_sandbox: dict[str, Stamp] = {}  # as each was here when the two last agreed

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
                    with contextlib.suppress(FileNotFoundError):
                        if stat.S_ISREG(mode := os.lstat(name, dir_fd=parent).st_mode):
                            os.fchmod(file.fileno(), mode & 0o777)
                os.replace(arriving, name, src_dir_fd=parent, dst_dir_fd=parent)
            except OSError:
                with contextlib.suppress(OSError):
                    os.unlink(arriving, dir_fd=parent)
                raise
            return _stamp(os.lstat(name, dir_fd=parent))

    def discard(self, path: str) -> None:
        """Removes a file or a link, if it is there and can be removed."""
        with contextlib.suppress(OSError), self._parent(path) as (parent, name):
            os.unlink(name, dir_fd=parent)

    def _walk(self, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
        for entry in list(os.scandir(self.root / prefix)):
            if entry.is_dir(follow_symlinks=False):
                yield from self._walk(f"{prefix}{entry.name}/")
            elif entry.is_file(follow_symlinks=False) and not KEPT_SOURCE.fullmatch(prefix + entry.name):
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

    def _changed_here(self, path: str) -> bool:
        with contextlib.suppress(OSError, KeyError), self._parent(path) as (parent, name):
            return _stamp(os.lstat(name, dir_fd=parent)) != self._in_sandbox[path]
        return False

    def _remove(self, path: str) -> None:
        if not self._changed_here(path):
            self.discard(path)
        del self._in_sandbox[path]

    def _make_way(self, path: str, gone: set[str]) -> None:
        """For a file where a folder was, and the other way round."""
        for other in [each for each in gone if each.startswith(f"{path}/") or path.startswith(f"{each}/")]:
            gone.remove(other)
            self._remove(other)
            while (other := other.rpartition("/")[0]).startswith(path):
                with contextlib.suppress(OSError), self._parent(other) as (parent, name):
                    os.rmdir(name, dir_fd=parent)

    def _save(self, path: str, data: bytes, gone: set[str]) -> str | None:
        if self._changed_here(path):
            self.write(f"{path}.from-sandbox", data)
            return f"{path} was changed in work_dir meanwhile, so this run's version is {path}.from-sandbox"
        try:
            self._in_sandbox[path] = self.write(path, data)
        except (IsADirectoryError, NotADirectoryError):
            self._make_way(path, gone)
            self._in_sandbox[path] = self.write(path, data)
        return None

    def receive(self, session: Session, result: Result) -> list[str]:
        """Gives a line for each file that could not be brought back. Nothing is deleted here unless all came back,
        since what has gone there may have been renamed."""
        there = session.files() if self._in_sandbox else {}
        # A name that is not UTF-8 is listed with its bad bytes replaced.
        gone = {path for path in self._in_sandbox.keys() - there.keys() if path.isprintable()}
        gone = gone if len(there) < MOST_FILES else set()
        room = MOST_FILES - len(self._in_sandbox) + len(gone)
        new = [file.path for file in result.files if file.path not in self._in_sandbox]
        left_out = set(new[max(room, 0) :])
        faults, arrived = [], {}
        if count := len(left_out) + result.files_omitted:
            faults.append(f"{count} files were past the limits, and were not copied to work_dir")
        for path in (file.path for file in result.files if file.path not in left_out):
            try:
                arrived[path] = session.download(path)
            except NotFound:
                faults.append(f"{path} was not copied to work_dir: it has gone since, or its name is not UTF-8")
        for path, data in arrived.items():
            try:
                faults += filter(None, [self._save(path, data, gone)])
            except OSError as error:
                faults.append(f"{path} was not copied to work_dir: {error.strerror or error}")
        for path in gone:
            if faults:
                del self._in_sandbox[path]
            else:
                self._remove(path)
        return faults
