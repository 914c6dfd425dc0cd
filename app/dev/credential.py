"""Where `autonomous dev` keeps its data, and how clients on the same machine find its URL and token."""

import contextlib
import fcntl
import json
import os
import secrets
import shlex
import sysconfig
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

import platformdirs

from app.kit.errors import CannotStart

_CREDENTIAL = "credential.json"


@dataclass(frozen=True)
class LocalCredential:
    url: str
    token: str = field(repr=False)


def data_folder() -> Path:
    return Path(os.environ.get("AUTONOMOUS_HOME") or platformdirs.user_data_path("autonomous-agents")).expanduser()


def read_credential(folder: Path) -> LocalCredential | None:
    """None unless `autonomous dev` is using the folder."""
    try:
        return LocalCredential(**json.loads((folder / _CREDENTIAL).read_bytes()))
    except FileNotFoundError:
        return None


@contextlib.contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "lock").open("a+")
    except OSError as error:
        raise CannotStart(f"The data folder {folder} cannot be used: {error.strerror}") from error
    with lock:
        lock.seek(0)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CannotStart(
                f"Another `autonomous dev` (process {lock.read()}) is using {folder}. "
                "Stop it, or give this one its own --data-dir and --port."
            ) from None
        lock.truncate()
        lock.write(str(os.getpid()))
        lock.flush()
        yield


def running_credential(folder: Path) -> LocalCredential | None:
    """A `dev` that was killed leaves its credential behind, but not its lock."""
    if credential := read_credential(folder):
        with (folder / "lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return credential
    return None


def is_local_token(folder: Path, token: str) -> bool:
    return (folder / "token").exists() and token == persistent_token(folder)


def write_credential(folder: Path, credential: LocalCredential) -> Path:
    """Publish the credential to the CLI, curl and shells. Return the file for a shell to source."""
    curl_config, script = folder / "curlrc", folder / "env"
    write_private(folder / _CREDENTIAL, json.dumps(asdict(credential)))
    write_private(
        curl_config,
        f'header = "Authorization: Bearer {credential.token}"',
        'header = "Content-Type: application/json"',
        'noproxy = "*"',
        'write-out = "\\n"',
        "silent",
        "show-error",
    )
    write_private(
        script,
        f"export AUTONOMOUS_HOME={shlex.quote(str(folder))}",
        f"export AUTONOMOUS_URL={shlex.quote(credential.url)}",
        f"export AUTONOMOUS_TOKEN={shlex.quote(credential.token)}",
        f'command -v autonomous >/dev/null || export PATH="$PATH:"{shlex.quote(sysconfig.get_path("scripts"))}',
        "# api PATH [CURL OPTION]... calls the API as the local user.",
        f'api() {{ curl --config {shlex.quote(str(curl_config))} "$AUTONOMOUS_URL/api/v1$@"; }}',
    )
    return script


def remove_credential(folder: Path) -> None:
    """Keeps the CLI from sending the token to whatever listens on the port next."""
    (folder / _CREDENTIAL).unlink(missing_ok=True)


def persistent_token(folder: Path) -> str:
    """Made once, so that shells and scripts keep working across restarts."""
    path = folder / "token"
    if not path.exists():
        write_private(path, secrets.token_urlsafe(32))
    return path.read_text().strip()


def write_private(path: Path, *lines: str) -> None:
    """No reader sees half a file, and no other user sees any of it."""
    draft = path.with_name(f".{path.name}.new")
    draft.touch(mode=0o600)
    draft.write_text("".join(f"{line}\n" for line in lines))
    draft.replace(path)
