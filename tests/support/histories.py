"""The workflow histories that releases wrote."""

from temporalio.client import WorkflowHistory

from tests.support.paths import ROOT


def saved_history(name):
    return WorkflowHistory.from_json(name, (ROOT / "tests" / "histories" / f"{name}.json").read_text())
