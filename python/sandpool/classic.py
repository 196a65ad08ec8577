"""In place of autogen.coding's DockerCommandLineCodeExecutor, for AutoGen 0.2 and AG2 Classic."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from autogen.coding import CodeBlock, CodeExtractor, MarkdownCodeExtractor
from autogen.coding.base import CommandLineCodeResult

from .workspace import Workspace, filename_of

_ALIASES = {"py": "python", "python3": "python", "js": "javascript"}
_RUNNABLE = {"python": "python", "bash": "bash", "shell": "sh", "sh": "sh", "javascript": "javascript"}


class SandpoolCodeExecutor:
    """It takes the settings of sandpool.autogen's."""

    DEFAULT_EXECUTION_POLICY: Mapping[str, bool] = dict.fromkeys(
        ["python", "bash", "shell", "sh"], True
    ) | dict.fromkeys(["javascript", "html", "css"], False)

    def __init__(
        self,
        image: str | None = None,
        container_name: str | None = None,
        timeout: int = 60,
        work_dir: Path | str | None = None,
        *,
        execution_policies: Mapping[str, bool] | None = None,
        stateful: bool = False,
        **settings: Any,
    ) -> None:
        self.execution_policies = {**self.DEFAULT_EXECUTION_POLICY, **(execution_policies or {})}
        if unknown := [name for name, runs in self.execution_policies.items() if runs and name not in _RUNNABLE]:
            raise ValueError(f"sandpool cannot run {', '.join(unknown)}; set that to False, which saves such blocks")
        self._workspace = Workspace(
            work_dir, timeout, stateful, settings | {"image": image, "container_name": container_name}
        )

    @property
    def timeout(self) -> int:
        return int(self._workspace.timeout)

    @property
    def work_dir(self) -> Path:
        return self._workspace.folder.root

    @property
    def bind_dir(self) -> Path:
        return self.work_dir

    @property
    def code_extractor(self) -> CodeExtractor:
        return MarkdownCodeExtractor()

    def execute_code_blocks(self, code_blocks: Sequence[CodeBlock]) -> CommandLineCodeResult:
        if not code_blocks:
            raise ValueError("No code blocks to execute.")
        blocks, paths, saved, fault = [], [], "", ""
        for block in code_blocks:
            language = _ALIASES.get(block.language.lower(), block.language.lower())
            try:
                name, code = filename_of(block.code, self.work_dir)
            except ValueError:
                fault = "Filename is not in the workspace"
                break
            if language not in self.execution_policies:
                fault = f"Unsupported language {language}\n"
                break
            runs = self.execution_policies[language]
            own_name = name or f"tmp_code_{hashlib.md5(code.encode(), usedforsecurity=False).hexdigest()}.{language}"
            paths.append(str(self.work_dir / own_name))
            if not (runs and name):
                self._workspace.folder.write(own_name, code.encode())
            if runs:
                blocks.append((_RUNNABLE[language], code))
            else:
                saved += f"Code saved to {paths[-1]}\n"
        exit_code, text = 0, ""
        if blocks:
            result, text = self._workspace.run(blocks)
            exit_code = 0 if result.status == "no_code" else result.exit_code
            text += "\nTimeout" * (result.status == "timeout")
        if fault and exit_code == 0:
            exit_code, text = 1, text + fault
        return CommandLineCodeResult(exit_code=exit_code, output=saved + text, code_file=paths[0] if paths else None)

    def restart(self) -> None:
        self._workspace.restart()

    def stop(self) -> None:
        self._workspace.stop()

    def __enter__(self) -> "SandpoolCodeExecutor":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
