"""What the Helm chart renders. Needs `helm` on PATH."""

import asyncio
import re
import shutil
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from fastapi import FastAPI, Response

from app.agents.agents_file import read_agents_file
from app.kit.errors import CannotStart
from app.kit.identity.eligibility import Eligibility
from app.kit.settings import Settings, load_settings
from tests.support.paths import ROOT
from tests.support.serving import serve

CHART = ROOT / "charts" / "autonomous-agents"
FULLNAME = "caipe-autonomous-agents"
ROLE = {"eks.amazonaws.com/role-arn": "arn:aws:iam::123456789012:role/kms"}
TLS = [{"hosts": ["hooks.example.com"], "secretName": "hooks-tls"}]
SECRET_DATA = [{"secretKey": "MONGODB_URI", "remoteRef": {"key": "caipe/mongodb", "property": "uri"}}]
ANY_NAMESPACE = {"podSelector": {"matchLabels": {"app": "ui"}}, "namespaceSelector": {}}
ALL_BUT_SOME = {"ipBlock": {"cidr": "10.0.0.0/8", "except": ["10.1.0.0/16"]}}

# What an operator of CAIPE's chart has.
CAIPE_VALUES = {
    "replicaCount": 1,
    "resources": {},
    "existingSecret": "agents",
    "llmSecret": "llm",
    "externalSecrets": {"enabled": True, "data": SECRET_DATA},
    "serviceAccount": {"annotations": ROLE},
    "enabledWebhookProviders": ["github", "slack"],
    "config": {
        "CREDENTIAL_KMS_CMK_ID": "alias/agents",
        "CHAT_HISTORY_PUBLISH_ENABLED": True,
        "WEBHOOK_MAX_PENDING_PAYLOAD_BYTES_GLOBAL": 134217728,
        "SUPERVISOR_URL": "http://{{ .Release.Name }}-supervisor-agent:8000",
        "DYNAMIC_AGENTS_URL": "",
        "CORS_ORIGINS": "",
        "PORT": "9999",
    },
    "dynamicAgentsAuth": {"enabled": True, "clientSecretRef": {"name": "", "key": "KC_SCHEDULER_CLIENT_SECRET"}},
    "ingress": {
        "enabled": True,
        "hosts": [{"host": "hooks.example.com", "paths": [{"path": "/api/v1/hooks", "pathType": "Prefix"}]}],
        "tls": TLS,
    },
}
OUR_VALUES = {
    "agents": {"llama": {"protocol": "openai", "url": "http://ollama:11434/v1", "allow": "everyone"}},
    "toolServers": {"github": {"url": "https://mcp.example.com", "key_env": "GITHUB_TOKEN"}},
    "imagePullSecrets": [{"name": "registry"}],
    "autoscaling": {"enabled": True, "maxReplicas": 9},
    "nodeSelector": {"pool": "general"},
    "tolerations": [{"key": "agents", "operator": "Exists"}],
    "podLabels": {"team": "platform", "app.kubernetes.io/component": "other"},
    "worker": {"replicaCount": 5, "nodeSelector": {"lifetime": "long"}},
    "config": {"WORKER_DRAIN_SECONDS": 1800.5},
    "ingress": {"enabled": True},
    "networkPolicy": {"trustedPeers": [], "metricsPeers": [{"namespaceSelector": {"matchLabels": {"a": "b"}}}]},
    "automation": {"runtimeMode": "canary", "canaryWorkspaceIds": ["owner@example.com"]},
    "temporal": {
        "address": "temporal.example.com:7233",
        "namespace": "agents",
        "apiKeySecretRef": {"name": "temporal"},
        "tls": {"caSecret": "authority", "clientCertSecret": "certificate"},
    },
}


def helm(*arguments, values):
    command = ["helm", *arguments, "--values", "-"]
    return subprocess.run(command, input=yaml.safe_dump(values), capture_output=True, text=True)


class Release:
    def __init__(self, values, *, chart=CHART, name="caipe"):
        rendered = helm("template", name, chart, values=values)
        assert rendered.returncode == 0, rendered.stderr
        self.objects = [item for item in yaml.safe_load_all(rendered.stdout) if item]

    def all(self, kind):
        return [item for item in self.objects if item["kind"] == kind]

    def one(self, kind, suffix=""):
        [found] = [item for item in self.all(kind) if item["metadata"]["name"] == FULLNAME + suffix]
        return found

    def pod(self, role):
        return self.one("Deployment", f"-{role}")["spec"]["template"]

    def container(self, role):
        [container] = self.pod(role)["spec"]["containers"]
        return container

    def env(self, role):
        """The container's environment, with a reference in place of each value that comes from a Secret."""
        own = {item["name"]: item.get("value") or item["valueFrom"] for item in self.container(role)["env"]}
        return self.one("ConfigMap", "-config")["data"] | own

    def settings(self):
        return load_settings(self.env("api") | {"MONGODB_URI": "mongodb://db"})

    def selected(self, selector):
        return [role for role in ("api", "worker") if selector.items() <= self.pod(role)["metadata"]["labels"].items()]


@pytest.fixture(scope="module")
def default():
    return Release({})


@pytest.fixture(scope="module")
def caipe():
    return Release(CAIPE_VALUES)


@pytest.fixture(scope="module")
def tuned():
    return Release(OUR_VALUES)


@pytest.mark.parametrize("values", [{}, CAIPE_VALUES, OUR_VALUES], ids=["default", "caipe", "tuned"])
def test_chart_passes_lint_and_the_kubernetes_schemas(values):
    linted = helm("lint", "--strict", CHART, values=values)
    assert linted.returncode == 0, linted.stdout
    for item in Release(values).objects:
        if item["kind"] != "ExternalSecret":  # a custom resource
            kubernetes_validate.validate(item, "1.30", strict=True)


def test_service_keeps_its_name_and_port_and_selects_only_the_api(default):
    service = default.one("Service")["spec"]
    assert service["ports"][0] == {"name": "http", "port": 8002, "targetPort": "http"}
    assert default.selected(service["selector"]) == ["api"]


def test_upgrade_replaces_the_deployment_whose_selector_cannot_change(default):
    assert [item["metadata"]["name"] for item in default.all("Deployment")] == [f"{FULLNAME}-api", f"{FULLNAME}-worker"]


def test_longest_release_name_still_gives_two_deployments():
    names = {item["metadata"]["name"] for item in Release({}, name="r" * 53).all("Deployment")}
    assert len(names) == 2
    assert max(map(len, names)) <= 63


@pytest.mark.parametrize("role", ["api", "worker"])
def test_each_component_rolls_and_is_selected_alone(tuned, role):
    deployment = tuned.one("Deployment", f"-{role}")["spec"]
    assert tuned.container(role)["command"] == ["autonomous", role]
    assert deployment["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    assert tuned.selected(deployment["selector"]["matchLabels"]) == [role]
    assert tuned.selected(tuned.one("PodDisruptionBudget", f"-{role}")["spec"]["selector"]["matchLabels"]) == [role]
    assert tuned.selected(tuned.one("NetworkPolicy", f"-{role}")["spec"]["podSelector"]["matchLabels"]) == [role]


@pytest.mark.parametrize(("role", "setting"), [("api", "PORT"), ("worker", "METRICS_PORT")])
def test_probes_reach_the_port_that_the_process_opens(caipe, role, setting):
    container = caipe.container(role)
    ports = {port["name"]: str(port["containerPort"]) for port in container["ports"]}
    for probe, path in [("startupProbe", "/health"), ("livenessProbe", "/health"), ("readinessProbe", "/ready")]:
        request = container[probe]["httpGet"]
        assert (ports[request["port"]], request["path"]) == (caipe.env(role)[setting], path)


@pytest.mark.parametrize("role", ["api", "worker"])
def test_containers_are_unprivileged(default, role):
    context = default.container(role)["securityContext"]
    assert (context["runAsUser"], context["readOnlyRootFilesystem"]) == (1001, True)
    assert (context["allowPrivilegeEscalation"], context["capabilities"]) == (False, {"drop": ["ALL"]})


def test_grace_period_outlasts_the_drain(default, tuned):
    longer_attempts = Release({"config": {"ATTEMPT_TIMEOUT_SECONDS": 7200}})
    for release, drain, grace in [(default, "3600", 3630), (longer_attempts, "7200", 7230), (tuned, "1800.5", 1831)]:
        assert release.env("worker")["WORKER_DRAIN_SECONDS"] == drain
        assert release.pod("worker")["spec"]["terminationGracePeriodSeconds"] == grace


def test_only_the_ui_reaches_the_port_that_believes_identity_headers(default):
    env = default.env("api")
    ui = {"podSelector": {"matchLabels": {"app.kubernetes.io/name": "caipe-ui"}}}
    assert env["AUTH_MODE"] == "proxy"
    assert default.one("NetworkPolicy", "-api")["spec"]["ingress"] == [
        {"ports": [{"port": int(env["PUBLIC_PORT"])}]},
        {"ports": [{"port": int(env["API_METRICS_PORT"])}]},
        {"ports": [{"port": int(env["PORT"])}], "from": [ui]},
    ]


@pytest.mark.parametrize("enforced", [True, False])
def test_the_api_itself_believes_only_the_trusted_peers(enforced):
    ui = {"app.kubernetes.io/name": "caipe-ui"}
    peers = [{"podSelector": {"matchLabels": ui}}, {"ipBlock": {"cidr": "10.1.0.0/24"}}]
    release = Release({"networkPolicy": {"enabled": enforced, "trustedPeers": peers}})
    assert release.settings().trusted_proxies == [f"{FULLNAME}-trusted-0.default.svc", "10.1.0.0/24"]
    headless = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": ui}
    assert release.one("Service", "-trusted-0")["spec"] == headless


def test_the_operator_names_the_peers_that_the_chart_cannot_find():
    elsewhere = {"networkPolicy": {"trustedPeers": [{"namespaceSelector": {"matchLabels": {"a": "b"}}}]}}
    release = Release(elsewhere | {"config": {"TRUSTED_PROXIES": ["ui-pods.web.svc"]}})
    assert release.settings().trusted_proxies == ["ui-pods.web.svc"]
    for each in (release, Release(elsewhere | {"config": {"AUTH_MODE": "oidc"}})):
        assert [service["metadata"]["name"] for service in each.all("Service")] == [FULLNAME]


def test_who_may_sign_in_is_the_operators_to_say():
    issuer = {"OIDC_ISSUER": "https://issuer.example.com", "OIDC_AUDIENCE": "agents"}
    with pytest.raises(CannotStart, match="OIDC_ELIGIBLE_"):
        Eligibility.of(Release({"config": issuer}).settings())
    release = Release({"config": issuer | {"OIDC_ELIGIBLE_DOMAINS": ["example.com"]}})
    assert Eligibility.of(release.settings()).domains == ["example.com"]


def test_the_manuals_service_accounts_reach_the_settings():
    example = (ROOT / "docs/reference/identity.md").read_text().partition("```yaml")[2].partition("```")[0]
    issuer = {"OIDC_ISSUER": "https://issuer.example.com", "OIDC_AUDIENCE": "agents"}
    accounts = Release({"config": yaml.safe_load(example)["config"] | issuer}).settings().oidc_service_accounts
    assert accounts["tasks-review"].read_only
    assert accounts["tasks-deploy"].claims["repository_id"] == "812345678"


def test_no_trusted_peers_means_nobody(tuned):
    assert tuned.settings().trusted_proxies == []
    assert tuned.one("NetworkPolicy", "-api")["spec"]["ingress"] == [
        {"ports": [{"port": 8003}]},
        {"ports": [{"port": 9090}], "from": OUR_VALUES["networkPolicy"]["metricsPeers"]},
    ]


def test_ingress_leads_only_to_the_public_port_and_by_default_only_to_webhooks(default, caipe, tuned):
    assert default.all("Ingress") == []
    assert caipe.one("Ingress")["spec"]["tls"] == TLS
    for release, expected in [(caipe, ["/api/v1/hooks"]), (tuned, ["/api/v1/hooks", "/api/webhooks"])]:
        [rule] = release.one("Ingress")["spec"]["rules"]
        assert [path["path"] for path in rule["http"]["paths"]] == expected
        for path in rule["http"]["paths"]:
            assert path["backend"]["service"] == {"name": FULLNAME, "port": {"name": "public"}}
        assert {"name": "public", "port": 8003, "targetPort": "public"} in release.one("Service")["spec"]["ports"]
        assert {"name": "public", "containerPort": 8003} in release.container("api")["ports"]


@pytest.mark.parametrize("role", ["api", "worker"])
def test_service_accepts_the_environment_made_from_caipes_values(caipe, role, monkeypatch):
    env = caipe.env(role)
    reference = {"name": "caipe-keycloak-scheduler-runner", "key": "KC_SCHEDULER_CLIENT_SECRET"}
    assert env["DYNAMIC_AGENTS_OAUTH2_CLIENT_SECRET"] == {"secretKeyRef": reference}
    assert env["SUPERVISOR_URL"] == "http://caipe-supervisor-agent:8000"
    for name, value in (env | {"MONGODB_URI": "mongodb://db", "DYNAMIC_AGENTS_OAUTH2_CLIENT_SECRET": "s"}).items():
        monkeypatch.setenv(name, value)

    settings = Settings(_env_file=None)

    assert (settings.port, settings.mongodb_database) == (8002, "caipe")
    assert settings.dynamic_agents_url == "http://caipe-dynamic-agents:8001"
    assert settings.dynamic_agents_oauth2_token_url.startswith("http://caipe-keycloak:8080/realms/caipe/")
    assert settings.enabled_webhook_providers == ["github", "slack"]
    assert settings.webhook_max_pending_payload_bytes_global == 134217728
    assert settings.chat_history_publish_enabled is True


@pytest.mark.parametrize("role", ["api", "worker"])
def test_both_components_get_the_secrets_and_the_kms_role(caipe, role):
    secrets = [source["secretRef"]["name"] for source in caipe.container(role)["envFrom"][1:]]
    external = caipe.one("ExternalSecret", "-secret")["spec"]
    assert secrets == ["agents", "llm", external["target"]["name"]]
    assert caipe.one("ExternalSecret", "-secret")["apiVersion"] == "external-secrets.io/v1"
    assert external["data"] == SECRET_DATA
    assert caipe.pod(role)["spec"]["serviceAccountName"] == FULLNAME
    assert caipe.one("ServiceAccount")["metadata"]["annotations"] == ROLE


def test_changed_settings_restart_the_pods(default, caipe):
    before, after = (release.pod("worker")["metadata"]["annotations"] for release in (default, caipe))
    assert before["checksum/config"] != after["checksum/config"]


def test_autoscaler_owns_the_replica_count_of_its_component_alone(tuned):
    [autoscaler] = tuned.all("HorizontalPodAutoscaler")
    assert (autoscaler["spec"]["scaleTargetRef"]["name"], autoscaler["spec"]["maxReplicas"]) == (f"{FULLNAME}-api", 9)
    assert "replicas" not in tuned.one("Deployment", "-api")["spec"]
    assert tuned.one("Deployment", "-worker")["spec"]["replicas"] == 5


def test_workers_inherit_pod_values_unless_they_have_their_own(tuned):
    api, worker = tuned.pod("api")["spec"], tuned.pod("worker")["spec"]
    assert worker["tolerations"] == api["tolerations"] == OUR_VALUES["tolerations"]
    assert (api["nodeSelector"], worker["nodeSelector"]) == ({"pool": "general"}, {"lifetime": "long"})


def test_temporal_credentials_are_where_the_settings_point(tuned):
    env = tuned.env("worker")
    volumes = {volume["name"]: volume.get("secret") for volume in tuned.pod("worker")["spec"]["volumes"]}
    mounted = {Path(mount["mountPath"]): volumes[mount["name"]] for mount in tuned.container("worker")["volumeMounts"]}
    assert (env["TEMPORAL_ADDRESS"], env["TEMPORAL_NAMESPACE"]) == ("temporal.example.com:7233", "agents")
    assert env["TEMPORAL_TLS"] == "true"
    assert env["TEMPORAL_API_KEY"] == {"secretKeyRef": {"name": "temporal", "key": "TEMPORAL_API_KEY"}}
    assert mounted[Path(env["TEMPORAL_TLS_SERVER_CA_CERT_PATH"]).parent] == {"secretName": "authority"}
    assert mounted[Path(env["TEMPORAL_TLS_CLIENT_KEY_PATH"]).parent] == {"secretName": "certificate"}


@pytest.mark.parametrize("role", ["api", "worker"])
def test_named_agents_are_where_the_setting_points(default, tuned, role, tmp_path):
    file = Path(tuned.env(role)["AGENTS_FILE"])
    [mount] = [each for each in tuned.container(role)["volumeMounts"] if each["mountPath"] == str(file.parent)]
    assert {"name": mount["name"], "configMap": {"name": f"{FULLNAME}-named"}} in tuned.pod(role)["spec"]["volumes"]
    (tmp_path / file.name).write_text(tuned.one("ConfigMap", "-named")["data"][file.name])
    named = read_agents_file(tmp_path / file.name)
    assert named.agents["llama"].allows("owner@example.com")
    assert named.tool_servers["github"].key_env == "GITHUB_TOKEN"
    assert "AGENTS_FILE" not in default.env(role)


def test_runtime_mode_is_on_unless_set_and_survives_yamls_booleans(default, tuned):
    assert default.env("worker")["AUTOMATION_RUNTIME_MODE"] == "on"
    assert tuned.env("worker")["AUTOMATION_RUNTIME_MODE"] == "canary"
    assert tuned.env("worker")["AUTOMATION_CANARY_WORKSPACE_IDS"] == '["owner@example.com"]'
    assert Release(yaml.safe_load("automation: {runtimeMode: off}")).env("worker")["AUTOMATION_RUNTIME_MODE"] == "off"
    for mode in ("on", "off"):
        release = Release(yaml.safe_load(f"config: {{AUTOMATION_RUNTIME_MODE: {mode}}}"))
        assert release.env("worker")["AUTOMATION_RUNTIME_MODE"] == mode


def test_the_manuals_release_stands_beside_caipes_and_finds_its_services():
    manual = (CHART.parents[1] / "docs/how-to/deploying.md").read_text()
    [name] = re.findall(r"^helm upgrade --install (\S+)", manual, re.M)
    [values] = re.findall(r"^# values.yaml\n(.*?)```", manual, re.M | re.S)

    release = Release(yaml.safe_load(values), name=name)

    assert name == "autonomous-agents"
    [service, _], [config] = release.all("Service"), release.all("ConfigMap")
    assert f"`http://{service['metadata']['name']}:8002`" in manual
    assert config["data"]["DYNAMIC_AGENTS_URL"] == "http://caipe-dynamic-agents:8001"
    assert config["data"]["DYNAMIC_AGENTS_OAUTH2_TOKEN_URL"].startswith("http://caipe-keycloak:8080/")
    assert re.findall(r"[\w-]+-scheduler-runner", str(release.all("Deployment"))) == 2 * [
        "caipe-keycloak-scheduler-runner"
    ]


def test_a_worker_has_time_for_the_longest_attempt(default):
    assert float(default.env("worker")["WORKER_DRAIN_SECONDS"]) >= default.settings().attempt_timeout_seconds


@pytest.fixture
def umbrella(tmp_path):
    shutil.copytree(CHART, tmp_path / "charts" / CHART.name)
    dependency = {"name": CHART.name, "version": "*", "tags": [CHART.name]}
    chart = {"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency]}
    (tmp_path / "Chart.yaml").write_text(yaml.safe_dump(chart))
    return tmp_path


def test_chart_works_as_a_subchart_with_global_values(umbrella):
    shared = {"image": {"tag": "1.2.3"}, "vpa": {"enabled": True, "updateMode": "Initial"}, "unknown": 1}

    release = Release({"tags": {CHART.name: True}, "global": shared, CHART.name: CAIPE_VALUES}, chart=umbrella)

    assert release.container("api")["image"].endswith(":1.2.3")
    assert release.one("Deployment", "-api")["spec"]["replicas"] == 1
    assert release.one("VerticalPodAutoscaler", "-worker")["spec"]["updatePolicy"] == {"updateMode": "Initial"}


def stand_in_cluster(releases):
    """As much of Kubernetes' API as Helm's dry run uses. Each release has a Deployment for each chart."""
    deployments = [
        {
            "metadata": {
                "name": f"{release}-{chart}",
                "labels": {"app.kubernetes.io/name": chart},
                "annotations": {"meta.helm.sh/release-name": release},
            }
        }
        for release, charts in releases.items()
        for chart in charts
    ]
    kinds = {
        "api/v1": ["Service", "ServiceAccount", "ConfigMap"],
        "apis/apps/v1": ["Deployment"],
        "apis/policy/v1": ["PodDisruptionBudget"],
        "apis/networking.k8s.io/v1": ["NetworkPolicy"],
    }
    groups = [path.split("/")[1] for path in kinds if path.startswith("apis")]
    replies = {
        path: {"resources": [{"name": f"{kind.lower()}s", "kind": kind, "namespaced": True} for kind in each]}
        for path, each in kinds.items()
    } | {
        "version": {"major": "1", "minor": "30", "gitVersion": "v1.30.0"},
        "api": {"versions": ["v1"]},
        "apis": {
            "groups": [{"name": name, "versions": [{"groupVersion": f"{name}/v1", "version": "v1"}]} for name in groups]
        },
        "apis/apps/v1/namespaces/default/deployments": {
            "apiVersion": "apps/v1",
            "kind": "DeploymentList",
            "items": deployments,
        },
    }
    cluster = FastAPI()
    cluster.get("/{path:path}")(lambda path: replies.get(path) or Response(status_code=404))
    return cluster


async def test_an_upgrade_that_would_delete_caipe_is_refused(umbrella, tmp_path_factory):
    releases = {"caipe": ["autonomous-agents", "caipe-ui"], "own": ["autonomous-agents"]}
    async with serve(stand_in_cluster(releases)) as url:
        folder = tmp_path_factory.mktemp("kube")
        (folder / "config").write_text("")
        cluster = ["--kubeconfig", folder / "config", "--kube-apiserver", url, "--namespace", "default"]

        async def upgrade(release, chart):
            options = ["--is-upgrade", "--dry-run=server", "--disable-openapi-validation", *cluster]
            return await asyncio.to_thread(helm, "template", release, chart, *options, values={})

        assert "caipe-caipe-ui of another chart" in (await upgrade("caipe", CHART)).stderr
        for allowed in await upgrade("own", CHART), await upgrade("caipe", umbrella):
            assert allowed.returncode == 0, allowed.stderr


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"automation": {"runtimeMode": "sometimes"}}, "runtimeMode"),
        ({"image": {"tag": 1.10}}, "tag"),
        ({"global": {"image": {"tag": 1.10}}}, "tag"),
        ({"temporal": {"adress": "temporal:7233"}}, "adress"),
        ({"temporal": {"address": "http://temporal:7233"}}, "address"),
        ({"config": {"AUTH_MODE": "none"}}, "AUTH_MODE"),
        ({"config": {"WORKER_DRAIN_SECONDS": "10m"}}, "WORKER_DRAIN_SECONDS"),
        ({"networkPolicy": {"trustedPeers": [{}]}}, "trustedPeers"),
        ({"networkPolicy": {"trustedPeers": [{"podSelector": {}}]}}, "config.TRUSTED_PROXIES"),
        ({"networkPolicy": {"trustedPeers": [ANY_NAMESPACE]}}, "config.TRUSTED_PROXIES"),
        ({"networkPolicy": {"trustedPeers": [ALL_BUT_SOME]}}, "config.TRUSTED_PROXIES"),
        ({"metrics": {"apiPort": 8002}}, "apiPort must differ"),
        ({"service": {"publicPort": 8002}}, "publicPort must differ"),
        ({"service": {"type": "LoadBalancer"}, "networkPolicy": {"enabled": False}}, "act as any user"),
    ],
)
def test_wrong_values_are_refused_by_name(values, cause):
    rendered = helm("template", "caipe", CHART, values=values)
    assert rendered.returncode != 0
    assert cause in rendered.stderr
