import pytest

from app.agents.interface import Probe
from app.ops.templates.catalog import load_templates, status_of

TEMPLATES = load_templates()


@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
def test_a_template_describes_its_roles_and_uses_its_inputs(template):
    definition = template.definition
    used = {name for step in definition.steps for name in step.placeholders()}
    assert set(definition.agents(None)) == set(template.roles)
    assert {f"inputs.{name}" for name in definition.inputs} <= used
    assert (len(definition.steps) == 1) == (template.kind == "agent")


@pytest.mark.parametrize(
    ("usable", "dispatching", "readiness", "reason"),
    [
        (False, True, "needs_setup", "needs an agent with"),
        (None, True, "blocked", "could not be checked"),
        (True, False, "blocked", "AUTOMATION_RUNTIME_MODE"),
        (False, False, "blocked", "needs an agent with"),
    ],
)
def test_what_only_an_operator_can_mend_blocks(usable, dispatching, readiness, reason):
    status = status_of(TEMPLATES["orchestrator"], {"orchestrator": Probe(usable, "")}, dispatching=dispatching)
    assert status.readiness == readiness
    assert reason in status.reasons[-1]
