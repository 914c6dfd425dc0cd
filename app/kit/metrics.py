"""The registry of one process, in which each part declares its own metrics."""

from collections.abc import Iterable
from itertools import product

from prometheus_client import CollectorRegistry, Counter, ProcessCollector, generate_latest


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

    async def exposition(self) -> bytes:
        return generate_latest(self.registry)

    def counter(self, name: str, description: str, **labels: Iterable[str]) -> Counter:
        """Each label is given with all the values that it can take."""
        counter = Counter(f"autonomous_{name}", description, list(labels), registry=self.registry)
        # Prometheus misses the first increment of a series that it has never seen at zero.
        for values in product(*labels.values()) if labels else ():
            counter.labels(*values)
        return counter
