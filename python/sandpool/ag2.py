"""An environment for AG2 1.x's SandboxCodeTool."""

from pathlib import Path
from typing import Any

from ag2.tools.code import CodeLanguage, CodeRunResult

from .threads import in_thread
from .workspace import Workspace


class SandpoolEnvironment:
    """It takes the settings of sandpool.autogen's executor."""

    def __init__(
        self,
        *,
        languages: tuple[CodeLanguage, ...] = ("python", "bash"),
        timeout: float = 60,
        work_dir: Path | str | None = None,
        stateful: bool = False,
        **settings: Any,
    ) -> None:
        if "typescript" in languages:
            raise ValueError("sandpool cannot run typescript; use javascript")
        self._languages = languages
        self._workspace = Workspace(work_dir, timeout, stateful, settings)

    @property
    def supported_languages(self) -> tuple[CodeLanguage, ...]:
        return self._languages

    @property
    def work_dir(self) -> Path:
        return self._workspace.folder.root

    @property
    def host_workdir(self) -> None:
        """The first thing that the shell tool asks for."""
        raise TypeError("SandpoolEnvironment cannot serve SandboxShellTool; use SandboxCodeTool, which runs bash too")

    async def run(self, code: str, language: CodeLanguage, *, context: object = None) -> CodeRunResult:
        if language not in self._languages:
            return CodeRunResult(f"Unsupported language: {language}. Use one of: {', '.join(self._languages)}", 2)
        result, text = await self._workspace.in_turn(lambda: self._workspace.run([(language, code)]))
        hint = f"\n{result.hint}" if result.hint and result.hint not in text else ""
        return CodeRunResult((text.rstrip() + hint).strip(), result.exit_code)

    async def aclose(self) -> None:
        await in_thread(self._workspace.stop)

    async def __aenter__(self) -> "SandpoolEnvironment":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
