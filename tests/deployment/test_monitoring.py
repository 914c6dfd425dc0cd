"""The alert rules, the dashboard and their place in the chart. Needs `promtool` and `helm` on PATH."""

import json
import re
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from tests.deployment.test_chart import FULLNAME, Release
from tests.support.monitoring import DASHBOARD, PANEL_QUERIES, RULES
from tests.support.paths import ROOT

CASES = Path(__file__).with_name("alerts.test.yaml")
OPERATIONS = ROOT / "docs/how-to/operations.md"


def promtool(*arguments):
    finished = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr


def check_rules(spec, folder):
    (file := folder / "rules.yaml").write_text(yaml.safe_dump(spec))
    promtool("check", "rules", file)


@pytest.fixture(scope="module")
def monitored():
    on = {"enabled": True, "labels": {"release": "prometheus"}}
    return Release({"metrics": {"serviceMonitor": on, "prometheusRule": on, "dashboard": on}})


def test_alerts_fire_when_they_should_and_only_then():
    promtool("test", "rules", CASES)


@pytest.mark.parametrize("alert", [rule["alert"] for rule in RULES])
def test_each_alert_is_tested_and_explained(alert):
    assert alert in CASES.read_text()
    assert f"| `{alert}` |" in OPERATIONS.read_text()


def test_the_dashboards_queries_are_valid(tmp_path):
    queries = [query.replace("$__rate_interval", "5m") for query in PANEL_QUERIES]
    rules = [{"record": f"panel:{number}", "expr": query} for number, query in enumerate(queries)]
    check_rules({"groups": [{"name": "panels", "rules": rules}]}, tmp_path)


def test_the_service_monitor_reaches_both_components(monitored):
    monitor = monitored.one("ServiceMonitor")
    wanted = {endpoint["port"] for endpoint in monitor["spec"]["endpoints"]}
    scraped = {"api": [], "worker": []}
    for service in monitored.all("Service"):
        kubernetes_validate.validate(service, "1.30", strict=True)
        if monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items():
            [role] = monitored.selected(service["spec"]["selector"])
            scraped[role] += [port["port"] for port in service["spec"]["ports"] if port["name"] in wanted]
    assert scraped == {"api": [9090], "worker": [9090]}
    assert monitor["metadata"]["labels"]["release"] == "prometheus"


def test_the_charts_rules_are_the_files_narrowed_to_the_release(monitored, tmp_path):
    spec = monitored.one("PrometheusRule")["spec"]
    [job] = {each["relabelings"][0]["replacement"] for each in monitored.one("ServiceMonitor")["spec"]["endpoints"]}
    check_rules(spec, tmp_path)
    assert job.endswith(f"/{FULLNAME}")
    for rendered, written in zip(spec["groups"][0]["rules"], RULES, strict=True):
        assert set(re.findall(r'autonomous_\w+(?:\{job="(.*?)")?', rendered["expr"])) == {job}
        assert rendered["expr"].replace(f'{{job="{job}"}}', "").replace(f'job="{job}", ', "") == written["expr"]
        assert rendered["annotations"] == written["annotations"]


def test_the_dashboard_reaches_its_config_map_whole(monitored):
    assert json.loads(monitored.one("ConfigMap", "-dashboard")["data"]["autonomous-agents.json"]) == DASHBOARD
