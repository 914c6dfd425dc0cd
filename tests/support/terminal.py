"""The `autonomous` command, run as a user runs it."""

import asyncio
import json
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support.deployment import bare_environment


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Terminal:
    def __init__(self, folder, **env):
        self.folder = folder
        self.env = bare_environment(AUTONOMOUS_HOME=str(folder / "home"), **env)

    async def start(self, *arguments, **env):
        program = Path(sys.executable).with_name("autonomous")
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        return await asyncio.create_subprocess_exec(
            program, *map(str, arguments), env=self.env | env, cwd=self.folder, **pipes
        )

    async def __call__(self, *arguments, exits=0, stdin="", **env):
        process = await self.start(*arguments, **env)
        out, err = await process.communicate(stdin.encode())
        result = Result(process.returncode, out.decode(), err.decode())
        assert "Traceback" not in result.err, result.err
        assert result.code == exits, result
        return result
