import pytest

from app.definitions.tasks.models import Notify
from app.kit.errors import BadRequest
from app.outputs.notifications.when import check_when

SCHEMA = {"type": "object", "properties": {"news": {"type": "array"}}}


def test_when_adds_success_to_the_default_events():
    notify = Notify(to=["ops"], when="output.news && result")
    assert notify.events == ["failure", "review", "approval", "pause", "success"]
    check_when(notify, [{"type": "string"}, SCHEMA])


@pytest.mark.parametrize(
    ("fields", "schemas", "words"),
    [
        ({"when": "result", "events": ["failure"]}, [], "add success to notify.events"),
        ({"when": "result =="}, [], "not JMESPath: it ends too soon"),
        ({"when": "length(result) > 0"}, [], "numbers in backticks"),
        ({"when": "payload.action"}, [], "there is no payload"),
        ({"when": "result.news"}, [], "result is of type string"),
        ({"when": "output.news"}, [], "no output without an output_schema"),
        ({"when": "output.new"}, [SCHEMA], "Did you mean news"),
    ],
)
def test_a_when_that_could_never_hold_is_refused(fields, schemas, words):
    with pytest.raises(BadRequest, match=f"^notify.when: .*{words}"):
        check_when(Notify(to=["ops"], **fields), schemas)
