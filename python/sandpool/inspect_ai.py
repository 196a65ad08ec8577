"""sandbox="sandpool" for Inspect, which finds this module by its entry point. Each sample gets a session."""

import asyncio
import errno
import os
import posixpath
import shlex
import uuid
from typing import ClassVar, Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)

from .aio import AsyncClient, AsyncSession
from .aio_process import execute
from .errors import BadRequest, Busy, DaemonUnavailable, Denied, SandpoolError, SessionEnded, Unavailable
from .models import Completed

_LONGEST_COMMAND = 100_000  # below what the daemon takes as an argv
_ERRNOS = {"file_not_found": errno.ENOENT, "permission_denied": errno.EACCES, "is_a_folder": errno.EISDIR}
_ERRNOS["not_a_folder"] = errno.ENOTDIR

# An upload replaces a file, where Inspect expects a write that keeps its mode, follows links and may be refused.
_WRITE = 'mkdir -p "${1%/*}/" && cat >"$1"'


def _os_error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


@sandboxenv(name="sandpool")
class SandpoolEnvironment(SandboxEnvironment):
    """The config is a profile's name. SANDPOOL_URL names the daemon, and without it there is a private one."""

    _clients: ClassVar[dict[str | None, AsyncClient]] = {}

    def __init__(self, session: AsyncSession, workspace: str, users: set[str]) -> None:
        super().__init__()
        self.session = session
        self._workspace, self._users = workspace, users

    @classmethod
    def default_concurrency(cls) -> int:
        """The sessions that the default config allows a profile."""
        return 14

    @classmethod
    async def _open(cls, profile: SandboxEnvironmentConfigType | None) -> AsyncSession:
        if not isinstance(profile, str | None):
            raise BadRequest('the config is the name of a profile, as in sandbox=("sandpool", "polyglot")')
        if profile not in cls._clients:
            cls._clients[profile] = AsyncClient(profile=profile, agent="inspect")
        while True:
            try:
                return await cls._clients[profile].session()
            except Busy as busy:
                await asyncio.sleep(busy.retry_after)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        session = await cls._open(config)
        try:
            answer = await session.exec('pwd; id -u; echo "$USER"')
        except BaseException:
            await session.close()
            raise
        workspace, *users = answer.stdout.decode().splitlines()
        return {"default": cls(session, workspace, set(users))}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(SandpoolEnvironment).session.close()

    @classmethod
    async def task_cleanup(cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool) -> None:
        if isinstance(config, str | None) and (client := cls._clients.pop(config, None)):
            await client.close()

    def _resolve(self, path: str, user: str | None) -> str:
        if user is not None and user not in self._users:
            raise SandboxUserUnsupportedError(f"a sandpool sandbox has one user, which is not {user!r} and never root")
        return posixpath.normpath(posixpath.join(self._workspace, path))

    async def _run(
        self, argv: list[str], stdin: str | bytes | None, cwd: str, env: dict[str, str] | None, timeout: int | None
    ) -> Completed:
        session = self.session
        try:
            if sum(len(word.encode()) + 1 for word in argv) > _LONGEST_COMMAND:
                script = f"/tmp/.inspect-{uuid.uuid4().hex}"
                await session.upload(script, f'/bin/rm "$0"; exec {shlex.join(argv)}')
                argv = ["/bin/sh", script]
            start = session._calls.start(argv, cwd, env, timeout, stdin is not None, None)
            most = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
            return await execute(session._own_transport, session._calls, start, stdin, most)
        except (DaemonUnavailable, SessionEnded, Unavailable) as error:
            raise SandboxUnavailableError(str(error)) from error

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        try:
            done = await self._run(cmd, input, self._resolve(cwd or "", user), env, timeout)
        except (BadRequest, Denied) as error:
            if error.code == "command_not_runnable":
                raise PermissionError(str(error)) from error
            if error.code not in ("command_not_found", "bad_cwd", "rejected"):
                raise
            return ExecResult(False, 127 if error.code == "command_not_found" else 126, "", f"{error}\n")
        stdout, stderr = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
        if done.status == "timeout":
            raise SandboxTimeoutError("the command was stopped at its time limit", stdout + stderr, reason="command")
        return ExecResult(done.exit_code == 0, done.exit_code, stdout, stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        done = await self._run(["/bin/sh", "-c", _WRITE, "sh", self._resolve(file, user)], contents, "/", None, None)
        if done.ok:
            return
        said = done.stderr.decode(errors="replace").strip()
        known = {os.strerror(each): each for each in (errno.EISDIR, errno.ENOTDIR, errno.ENOSPC, errno.EACCES)}
        number = (known | {os.strerror(errno.EROFS): errno.EACCES}).get(said.rpartition(": ")[2], errno.EIO)
        raise OSError(number, said, file)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        most = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        try:
            data = await self.session.download(self._resolve(file, user), length=most + 1)
        except SandpoolError as error:
            if error.code in _ERRNOS:
                raise _os_error(_ERRNOS[error.code], file) from error
            raise
        if len(data) > most:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return data.decode() if text else data
