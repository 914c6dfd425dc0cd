import json

import jsonschema
import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from app.cli.manifests.merging import read_manifest_files
from app.cli.manifests.reading import read_documents
from app.cli.manifests.shapes import Shape
from app.cli.manifests.writing import to_yaml
from app.cli.output import Failure
from app.ops.manifests.models import manifest_schema
from tests.support.paths import ROOT

SCHEMA = manifest_schema()
EXAMPLES = sorted((ROOT / "examples").glob("*.yaml"))


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(source):
        (tmp_path / "t.yaml").write_bytes(source if isinstance(source, bytes) else source.encode())
        return read_manifest_files([(tmp_path / "t.yaml").relative_to(tmp_path)], SCHEMA)

    return read


def refusal(read, source):
    with pytest.raises(Failure) as failure:
        read(source)
    return list(failure.value.lines[:-1])


def test_the_published_schema_is_current():
    assert json.loads((ROOT / "docs/tasks.schema.json").read_text()) == SCHEMA, "Run `make schema`."


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_editor_finds_no_fault_in_an_example(example):
    jsonschema.validate(yaml.safe_load(example.read_bytes()), SCHEMA)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_means_the_same(read, encoding):
    text = (ROOT / "examples/ticket-triage.yaml").read_text()
    assert read(text.replace("\n", "\r\n").encode(encoding)).content == read(text).content


def test_a_plain_word_means_what_its_field_expects(read):
    [task] = read("""
tasks:
  - key: 2027
    name: no
    prompt: 09:00
    description: 1.10
    enabled: off
    timeout_seconds: 60
    inputs: {on: no, at: 09:00, version: 1.10, zip: 007, day: 2027-03-01, count: 3, share: 0.5, sure: true, none: ~}
    trigger: {type: webhook, filter: {conditions: [{field: draft, values: [false, 1.0, null]}]}}
""").content["tasks"]
    assert (task["key"], task["name"], task["prompt"], task["description"]) == ("2027", "no", "09:00", "1.10")
    assert (task["enabled"], task["timeout_seconds"]) == (False, 60)
    assert task["inputs"] == {
        "on": "no",
        "at": "09:00",
        "version": "1.10",
        "zip": "007",
        "day": "2027-03-01",
        "count": 3,
        "share": 0.5,
        "sure": True,
        "none": None,
    }
    assert task["trigger"]["filter"]["conditions"][0]["values"] == ["false", "1.0", "null"]


def test_misspelt_and_repeated_keys_are_named_with_their_lines(read):
    source = "tasks:\n- name: a\n  promt: b\n  name: c\n  agent_id: d\n  trigger:\n    type: interval\n    minute: 5\n"
    assert refusal(read, source) == [
        "t.yaml:3: tasks[0].promt: unknown key. Did you mean prompt?",
        "t.yaml:4: tasks[0].name: is repeated: it is also on line 2. Remove one, or join the two.",
        "t.yaml:5: tasks[0].agent_id: unknown key. Did you mean dynamic_agent_id?",
        "t.yaml:8: tasks[0].trigger.minute: unknown key. Did you mean minutes?",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("written", "field", "told"),
    [
        ("prompt: Résumé 😀 of issue #123 and stop", "prompt", "drop '#123 and stop', as a comment"),
        ("prompt: Count the # of errors", "prompt", "drop '# of errors'"),
        ("prompt: # Heading", "prompt", "drop '# Heading'"),
        ("prompt: Post it to\n\n    #general", "prompt", "drop '#general'"),
        ("prompt: 'Close' #12 too", "prompt", "drop what follows the quotes"),
        ("name: Team #2", "name", "drop '#2'"),
        ("inputs:\n    channel: #general", "inputs.channel", "drop '#general'"),
        ("inputs:\n    title: Fix bug # 12", "inputs.title", "drop '# 12'"),
        ("inputs:\n    channels:\n    - #ops", "inputs.channels[0]", "drop '#ops'"),
        ("trigger:\n    schedule: 0 9 * * fri #3", "trigger.schedule", "drop '#3'"),
        ("prompt: &mdash and more", "prompt", "as an anchor"),
        (r'prompt: "Clean C:\temp"', "prompt", r"make \t a control character"),
        (r'prompt: "Find \bTODO\b"', "prompt", r"make \b a control character"),
        ("prompt: Check\n    - disks\n    - memory", "prompt", "join this list"),
        ("prompt: >\n    Check:\n    1. disks\n    2. memory", "prompt", "join this list"),
        ("inputs: {greeting: Hello, world}", "inputs.world", "a comma ends text"),
    ],
)
def test_text_that_yaml_would_silently_change_is_refused(read, written, field, told, encoding):
    [line] = refusal(read, f"tasks:\n- key: a\n  {written}".replace("\n", "\r\n").encode(encoding))
    assert f": tasks[0].{field}: " in line
    assert told in line


def test_comments_and_escapes_that_are_meant_are_taken(read):
    [task] = read(r"""
x-agent: &agent demo
tasks:
  - key: a #first
    name: "Team #2"  # for now
    # and below it
    description: C# and F#
    agent: *agent
    enabled: false #until March
    prompt: >
      Steps:

      - one

      - two
    inputs:
      repository: example/app  # the main one
      tries: 3  # enough
      lines: "a\n\tb\r\nC:\\temp"
      path: C:\temp
      nothing:
      pi: 3.14159265358979323846
    trigger:
      type: cron
      schedule: 0 2 * * fri#3  # monthly
""").content["tasks"]
    assert (task["name"], task["description"], task["prompt"]) == ("Team #2", "C# and F#", "Steps:\n- one\n- two\n")
    assert list(task["inputs"].values()) == [
        *("example/app", 3, "a\n\tb\r\nC:\\temp", "C:\\temp", None, "3.14159265358979323846")
    ]
    assert task["trigger"]["schedule"] == "0 2 * * fri#3"


def test_no_key_is_advised_that_would_be_refused_or_ignored(read):
    lines = refusal(read, "tasks:\n- zzz: a\n  trigger:\n    type: webhook\n    zzz: a\n")
    advised = {key for line in lines for key in line.removesuffix(".").partition(" are ")[2].split(", ")}
    assert advised >= {"agent", "provider"}
    assert advised.isdisjoint({"secret", "llm_provider", "owner_id", "metadata"})


def test_anchors_merges_and_documents_are_followed(read):
    manifest = read(
        "x-usual: &usual {name: a, read_only: yes}\ntasks:\n- {<<: *usual, name: b}\n---\ntasks:\n- name: c\n---\n"
    )
    assert manifest.content["tasks"] == [{"name": "b", "read_only": True}, {"name": "c"}]
    assert manifest.locate(("tasks", 1, "key"), "is required.") == "t.yaml:6: tasks[0].key: is required."


def bomb(use):
    levels = "".join(f"x-{n}: &a{n} {use(', '.join([f'*a{n - 1}'] * 9))}\n" for n in range(1, 12))
    return f"x-0: &a0 {{a: b}}\n{levels}tasks: [{{inputs: {{a: *a11}}}}]"


@pytest.mark.parametrize(
    ("source", "told"),
    [
        pytest.param(bomb("[{}]".format), "counting each use of an alias", id="aliases"),
        pytest.param(bomb("{{<<: [{}]}}".format), "counting each use of an alias", id="merges"),
        pytest.param("tasks: " + "[" * 100 + "]" * 100, "levels deep", id="depth"),
        pytest.param("tasks:\n" + "- " * 100_000, "levels deep", id="great depth"),
        ("tasks: &a [*a]", "levels deep"),
        ("tasks: [&a {<<: *a}]", "levels deep"),
        ("tasks:\n- prompt: !env HOME", "t.yaml:2: YAML tags"),
        ("tasks:\n- prompt: {{ inputs.a }}", "put it in quotes"),
        ("tasks:\n\t- name: a", "t.yaml:2: not valid YAML"),
        ("tasks:\n- name: café".encode("latin-1"), "Save the file as UTF-8"),
        ("tasks:\n  name: a", "t.yaml:1: tasks: must be a list"),
        ("- name: a", "must begin with `tasks:`"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_the_cause(read, source, told):
    [line] = refusal(read, source)
    assert told in line


words = st.text() | st.sampled_from(["no", "1.10", "1.5", "null", "<<", "1e+20", "True", "a \nb\n", "\u202e", "😀"])
words |= st.lists(st.sampled_from(["C:", "\n", "\t", "\r", "\b", "\\", "b", " ", "#", "- ", "&", '"', "\uffff"])).map(
    "".join
)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(scalars | words, lambda inner: st.lists(inner) | st.dictionaries(words, inner), max_leaves=6)


@pytest.mark.parametrize("write", [to_yaml, json.dumps])
@settings(derandomize=True, deadline=None, max_examples=150)
@given(text=words, value=values)
@example(text='": ', value={"\U000e0001" * length: 1 for length in (100, 120, 1100)})
def test_what_export_writes_is_read_back_the_same(write, text, value):
    manifest = {"tasks": [{"prompt": text, "inputs": {"a": value}}]}
    [document] = read_documents(write(manifest).encode(), Shape.of(SCHEMA))
    assert (json.dumps(document.content), document.mistakes) == (json.dumps(manifest), [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("escaped", [True, False])
def test_json_means_what_it_means_to_a_json_parser(read, encoding, escaped):
    prompts = ["a\x85b", "a \u2028 b \u2029 c", "\x7f\x92\ufeff\uffff", "😀", "\\ud83d\\ude00", "\\\x85", "罿"]
    tasks = [{"prompt": prompt} for prompt in prompts]
    assert read(json.dumps({"tasks": tasks}, ensure_ascii=escaped).encode(encoding)).content["tasks"] == tasks
