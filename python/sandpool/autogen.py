"""In place of AutoGen's DockerCommandLineCodeExecutor, for autogen_core 0.7."""

import asyncio
import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autogen_core import CancellationToken, Component
from autogen_core.code_executor import (
    CodeBlock,
    CodeExecutor,
    CodeResult,
    FunctionWithRequirements,
    FunctionWithRequirementsStr,
)
from autogen_core.code_executor._func_with_reqs import build_python_functions_file
from pydantic import BaseModel

from .threads import in_thread
from .workspace import Workspace, filename_of

Function = FunctionWithRequirements[Any, Any] | Callable[..., Any] | FunctionWithRequirementsStr

_LANGUAGES = {"py": "python", "bash": "bash", "sh": "sh", "shell": "sh", "javascript": "javascript", "js": "javascript"}
_CHECK_PACKAGES = """
from importlib.metadata import distributions
have = {{each.metadata["Name"].lower().replace("_", "-") for each in distributions()}}
raise SystemExit(", ".join(sorted({wanted!r} - have)) or 0)
"""


@dataclass
class CommandLineCodeResult(CodeResult):
    code_file: str | None


class SandpoolCodeExecutorConfig(BaseModel):
    image: str | None = None
    timeout: int = 60
    work_dir: str | None = None
    functions_module: str = "functions"
    delete_tmp_files: bool = False
    stateful: bool = False
    settings: dict[str, Any] = {}


def _language(name: str) -> str:
    name = name.lower()
    if not name.startswith("python") and name not in _LANGUAGES:
        raise ValueError(f"Unsupported language: {name}")
    return _LANGUAGES.get(name, "python")


class SandpoolCodeExecutor(CodeExecutor, Component[SandpoolCodeExecutorConfig]):
    """docs/autogen.md lists the `settings`. One that cannot be honoured raises, and names the alternative."""

    component_config_schema = SandpoolCodeExecutorConfig
    component_provider_override = "sandpool.autogen.SandpoolCodeExecutor"

    def __init__(
        self,
        image: str | None = None,
        container_name: str | None = None,
        *,
        timeout: int = 60,
        work_dir: Path | str | None = None,
        functions: Sequence[Function] = (),
        functions_module: str = "functions",
        delete_tmp_files: bool = False,
        stateful: bool = False,
        **settings: Any,
    ) -> None:
        if not functions_module.isidentifier():
            raise ValueError("Module name must be a valid Python identifier")
        self._workspace = Workspace(
            work_dir, timeout, stateful, settings | {"image": image, "container_name": container_name}
        )
        self._functions, self._functions_are_loaded = functions, not functions
        self._config = SandpoolCodeExecutorConfig(
            image=image,
            timeout=timeout,
            work_dir=None if work_dir is None else str(work_dir),
            functions_module=functions_module,
            delete_tmp_files=delete_tmp_files,
            stateful=stateful,
            settings={key: value for key, value in settings.items() if key != "token"},
        )

    @property
    def timeout(self) -> int:
        return self._config.timeout

    @property
    def work_dir(self) -> Path:
        return self._workspace.folder.root

    @property
    def bind_dir(self) -> Path:
        return self.work_dir

    def _load_functions(self) -> None:
        needs = [
            each for each in self._functions if isinstance(each, FunctionWithRequirements | FunctionWithRequirementsStr)
        ]
        wanted = {
            re.split(r"[^\w.-]", name)[0].lower().replace("_", "-") for each in needs for name in each.python_packages
        }
        if wanted:
            result, text = self._workspace.run([("python", _CHECK_PACKAGES.format(wanted=wanted))])
            if not result.ok:
                raise ValueError(
                    f"Packages unavailable in the image: {text.strip()}; a sandbox has no network, so add them to it"
                )
        source = build_python_functions_file(self._functions)
        self._workspace.folder.write(f"{self._config.functions_module}.py", source.encode())
        result, text = self._workspace.run([("python", source)])
        if not result.ok:
            raise ValueError(f"Functions failed to load: {text}")
        self._functions_are_loaded = True

    def _keep_source(self, block: CodeBlock) -> str:
        name = f"tmp_code_{hashlib.sha256(block.code.encode()).hexdigest()}.{block.language.lower()}"
        if self._config.delete_tmp_files:
            # An executor without the setting may have kept this very code.
            self._workspace.folder.discard(name)
        elif not (self.work_dir / name).exists():
            self._workspace.folder.write(name, block.code.encode())
        return name

    def _execute(self, code_blocks: Sequence[CodeBlock]) -> CommandLineCodeResult:
        with self._workspace.lock:
            if not self._functions_are_loaded:
                self._load_functions()
            blocks, names, outside = [], [], ""
            for block in code_blocks:
                language = _language(block.language)
                try:
                    name, code = filename_of(block.code, self.work_dir)
                except ValueError:
                    outside = "Filename is not in the workspace"
                    break
                blocks.append((language, code))
                names.append(name or self._keep_source(block))
            if not blocks:
                return CommandLineCodeResult(1, outside, None)
            result, text = self._workspace.run(blocks)
        code_file = str(self.work_dir / names[0])
        exit_code = 0 if result.status == "no_code" else result.exit_code
        if result.status == "cancelled":
            return CommandLineCodeResult(1, "Code execution was cancelled.", code_file)
        if outside and exit_code == 0:
            return CommandLineCodeResult(1, text + outside, code_file)
        return CommandLineCodeResult(exit_code, text + "\n Timeout" * (result.status == "timeout"), code_file)

    async def execute_code_blocks(
        self, code_blocks: list[CodeBlock], cancellation_token: CancellationToken
    ) -> CommandLineCodeResult:
        if not code_blocks:
            raise ValueError("No code blocks to execute.")
        loop = asyncio.get_running_loop()
        work = loop.create_task(self._workspace.in_turn(lambda: self._execute(code_blocks)))
        # The token may be cancelled on any thread, and keeps its callbacks for good.
        pending = [work]

        def cancel() -> None:
            for each in pending:
                loop.call_soon_threadsafe(each.cancel)

        cancellation_token.add_callback(cancel)
        try:
            if cancellation_token.is_cancelled():
                work.cancel()
            return await work
        except asyncio.CancelledError:
            if not cancellation_token.is_cancelled():
                raise
            return CommandLineCodeResult(1, "Code execution was cancelled.", None)
        finally:
            pending.clear()

    async def start(self) -> None:
        await in_thread(self._workspace.start)

    async def stop(self) -> None:
        await in_thread(self._workspace.stop)
        self._functions_are_loaded = not self._functions

    async def restart(self) -> None:
        await in_thread(self._workspace.restart)

    def _to_config(self) -> SandpoolCodeExecutorConfig:
        return self._config.model_copy(deep=True)

    @classmethod
    def _from_config(cls, config: SandpoolCodeExecutorConfig) -> "SandpoolCodeExecutor":
        return cls(**config.model_dump(exclude={"settings"}), **config.settings)
