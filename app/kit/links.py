"""Addresses in the console, for text that is read elsewhere."""

from dataclasses import dataclass
from urllib.parse import quote


@dataclass(frozen=True)
class Links:
    """Each is None without `PUBLIC_URL`. A request's Host header is no substitute, since its sender chooses it."""

    public_url: str | None

    def run(self, run_id: str) -> str | None:
        return self._page("runs", run_id)

    def approval(self, approval_id: str) -> str | None:
        return self._page("approvals", approval_id)

    def task(self, task_id: str) -> str | None:
        return self._page("tasks", task_id)

    def _page(self, section: str, name: str) -> str | None:
        return self.public_url and f"{self.public_url.rstrip('/')}/console/{section}/{quote(name, safe='')}"
