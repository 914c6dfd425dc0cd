"""The shipped alert rules and dashboard, and reading a scrape."""

import json

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.paths import ROOT

FILES = ROOT / "charts" / "autonomous-agents" / "files"
RULES = [rule for group in yaml.safe_load((FILES / "alerts.yaml").read_text())["groups"] for rule in group["rules"]]
DASHBOARD = json.loads((FILES / "dashboard.json").read_text())
PANEL_QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]


async def scrape(deployment):
    """The samples of every running process."""
    samples = []
    for process in [*deployment.apis, *deployment.workers]:
        if process.running:
            reply = (await deployment.http.get(f"http://127.0.0.1:{process.port}/metrics")).raise_for_status()
            samples += [sample for family in text_string_to_metric_families(reply.text) for sample in family.samples]
    return samples


def total(samples, name, **labels):
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())
