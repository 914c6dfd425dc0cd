"""A process of the sandbox. It applies owners' JSON Schemas and JMESPath expressions, which can take for ever."""

import json
import resource
import signal
import sys
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathTypeError
from msgspec import msgpack

from app.expressions.answers import NoJson, json_in
from app.expressions.messages import (
    LENGTH,
    ConditionRequest,
    ListRequest,
    RuleSet,
    RulesRequest,
    SandboxReply,
    SandboxRequest,
    SchemaRequest,
    framed,
    short,
)
from app.expressions.schemas import flaw_in, misfit
from app.expressions.syntax import BadExpression, is_true, paths_read, spell
from app.kit.text import encodable
from app.senders.json_text import as_json
from app.senders.payload import Payload

LONGEST_VALUE = 1000
SHOWN_FIELDS = 5
MEMORY_BYTES = 512 * 2**20


class _Fault(Exception):
    pass


def main(cpu_seconds: float) -> None:
    """Answers requests until its input closes, or until one of them breaks a limit."""
    if sys.platform == "linux":  # macOS does not enforce it
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    sys.set_int_max_str_digits(0)  # the timer bounds the conversion
    while length := sys.stdin.buffer.read(LENGTH.size):
        request = msgpack.decode(sys.stdin.buffer.read(*LENGTH.unpack(length)), type=SandboxRequest)
        # With no handler, the signal ends the process even inside C code. It counts CPU time, so load trips nothing.
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        reply = framed(_evaluate(request))
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.stdout.buffer.write(reply)
        sys.stdout.buffer.flush()


def _evaluate(request: SandboxRequest) -> SandboxReply:
    try:
        match request:
            case RulesRequest(rules, body, content_type):
                return _check(rules) if body is None else _apply(rules, _data(body, content_type))
            case ConditionRequest(condition, names, body, content_type):
                data = _names(names, body, content_type)
                return SandboxReply(mismatch=_why_not(condition, data, "The condition cannot be evaluated"))
            case ListRequest():
                return _list(request, _names(request.names, request.body, request.content_type))
            case SchemaRequest(schema, text):
                return SandboxReply(fault=flaw_in(json.loads(schema))) if text is None else _fit(schema, text)
    except _Fault as fault:
        return SandboxReply(fault=encodable(str(fault)))
    except RecursionError:
        return SandboxReply(
            fault="The schema, an expression or the body is nested too deep, or refers to itself for ever."
        )


def _data(body: bytes, content_type: str) -> Any:
    """Both libraries expect floats where `Payload.data` has exact decimals."""
    return json.loads(Payload(body, content_type).as_json())


def _names(names: str, body: bytes | None, content_type: str) -> Any:
    return json.loads(names) | ({} if body is None else {"payload": _data(body, content_type)})


def _list(request: ListRequest, data: Any) -> SandboxReply:
    values = _search(request.expression, data, "for_each cannot be evaluated")
    if values is None:
        raise _Fault(f"for_each gave no list, since {short(request.expression)} is missing or null.")
    if not isinstance(values, list):
        raise _Fault(f"for_each gave {short(as_json(values))}, which is not a list.")
    if len(values) > request.most_items:
        raise _Fault(f"for_each gave {len(values)} items, and the limit is {request.most_items}.")
    if None in values:
        raise _Fault(
            f"for_each gave a list in which item {values.index(None) + 1} of {len(values)} is missing or null."
        )
    texts = [json.dumps(value) for value in values]
    if sum(map(len, texts)) > request.most_bytes:
        raise _Fault(f"for_each gave a list of over {request.most_bytes // 2**20} MiB.")

    def why_skipped(number: int, value: object) -> str | None:
        failure = f"The condition cannot be evaluated for item {number}"
        why = request.condition and _why_not(request.condition, data | {"item": value}, failure)
        return why and encodable(why)

    return SandboxReply(items=[(texts[index], why_skipped(index + 1, value)) for index, value in enumerate(values)])


def _check(rules: RuleSet) -> SandboxReply:
    if rules.schema and (flaw := flaw_in(json.loads(rules.schema))):
        raise _Fault(f"trigger.payload_schema: {flaw}")
    condition = {"trigger.condition": rules.condition} if rules.condition else {}
    for name, expression in (condition | rules.values).items():
        try:
            paths_read(expression)
        except BadExpression as error:
            raise _Fault(f"{name}: {error}") from None
    return SandboxReply()


def _apply(rules: RuleSet, data: Any) -> SandboxReply:
    if rules.schema and (wrong := misfit(json.loads(rules.schema), data)):
        raise _Fault(f"The body does not fit payload_schema: {wrong}")
    failure = "The trigger's {} cannot be applied to this body".format
    if rules.condition and (mismatch := _why_not(rules.condition, data, failure("condition"))):
        return SandboxReply(mismatch=mismatch)
    values = {
        name: json.dumps(_search(each, data, failure(name)), sort_keys=True) for name, each in rules.values.items()
    }
    for name, value in values.items():
        if len(value) > LONGEST_VALUE:
            raise _Fault(f"The trigger's {name} gave more than {LONGEST_VALUE} characters.")
    return SandboxReply(values=values)


def _fit(schema_text: str, text: str) -> SandboxReply:
    schema = json.loads(schema_text)
    try:
        value = json_in(text, schema.get("type"))
    except NoJson as error:
        return SandboxReply(mismatch=str(error))
    if schema and value == schema:  # which fits any schema that requires no field
        return SandboxReply(mismatch="it only repeats the schema.")
    if wrong := misfit(schema, value):
        return SandboxReply(mismatch=encodable(wrong))
    # Half of a surrogate pair could be neither stored nor sent on.
    return SandboxReply(json=json.dumps(value, ensure_ascii=False).encode(errors="replace").decode())


def _search(expression: str, data: Any, failure: str) -> Any:
    try:
        return jmespath.search(expression, data)
    except JMESPathTypeError as error:
        cause = f"{error.function_name}() needs {' or '.join(error.expected_types)}, not {error.actual_type}"
    except (TypeError, ValueError, ArithmeticError) as error:
        mixed = "not supported between" in str(error)
        cause = "it compares text with a number. A number goes in backticks" if mixed else short(str(error))
    raise _Fault(f"{failure}: {cause}.")


def _why_not(condition: str, data: Any, failure: str) -> str | None:
    result = _search(condition, data, failure)
    if is_true(result):
        return None
    paths = [spell(path) for path in paths_read(condition) if path and None not in path][:SHOWN_FIELDS]
    seen = [f"{short(path)} is {short(as_json(jmespath.search(path, data)))}" for path in paths if path != condition]
    return "; ".join([f"The condition {short(condition)} gave {json.dumps(result)}", *seen]) + "."


if __name__ == "__main__":
    main(float(sys.argv[1]))
