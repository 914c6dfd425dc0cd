import json
from decimal import Decimal
from urllib.parse import urlencode

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.senders.payload import MISSING, Payload, context_block

FORM = "application/x-www-form-urlencoded"

texts = st.text() | st.text('"\\/u{}[],:\n\x00\x7fé😀')
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=12,
)


def block(body, content_type=""):
    return context_block(Payload(body, content_type), source=None, event=None)


def plain_block(data):
    return json.dumps({"source": None, "event": None, "data": data}, indent=2, ensure_ascii=False)


def test_the_context_names_source_and_event_before_the_data():
    context = context_block(Payload(b'{"b":[1],"a":{}}'), source="github", event='is"sués')
    expected = {"source": "github", "event": 'is"sués', "data": {"b": [1], "a": {}}}
    assert context == json.dumps(expected, indent=2, ensure_ascii=False)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(json_values, st.booleans(), st.sampled_from([None, 4, "\t"]))
def test_ordinary_json_reads_and_prints_the_same_however_it_was_spelt(value, ensure_ascii, indent):
    body = json.dumps(value, ensure_ascii=ensure_ascii, indent=indent).encode()
    assert Payload(body).data == value
    assert block(body) == plain_block(value)


@pytest.mark.parametrize(
    "body",
    [
        rb'{"url":"https:\/\/example.com\/a","path":"C:\\/x\\u0041"}',
        rb'{"\u003cb\u003e":"\u0026 \u00E9 \u000a \u0022 \u005c \uD83D\uDE00 \" \u0041"}',
        b'\xef\xbb\xbf{"a": 1}\r\n',
        rb'{"$where": "\u0000", "a.b": 123456789012345678901234567890}',
    ],
)
def test_a_senders_own_escapes_print_as_the_text_that_they_stand_for(body):
    assert Payload(body).data == json.loads(body)
    assert block(body) == plain_block(json.loads(body))


@pytest.mark.parametrize(
    "number", ["1e999", "1e-999", "1.10000000000000000001", pytest.param("9" * 5000, id="5000 digits")]
)
@pytest.mark.parametrize("beside", ['"a"', r'"\ud800"'])
def test_a_number_that_python_cannot_hold_is_not_changed(number, beside):
    body = f"[{number},{beside}]".encode()
    assert Payload(body).data[0] == Decimal(number)
    assert number in block(body)


def test_a_number_beyond_decimal_still_reaches_the_agent():
    body = b"[1e99999999999999999999]"
    assert Payload(body).data == body.decode()
    assert "1e99999999999999999999" in block(body)


def test_repeated_keys_all_reach_the_agent():
    assert '"a": 1,\n    "a": 2' in block(b'{"a":1,"a":2}')


def test_a_byte_that_is_not_utf8_hides_no_field_and_is_not_lost():
    body = b'{"action": "opened", "name": "Ren\xe9"}'
    assert Payload(body).at("action") == "opened"
    assert json.loads(block(body))["data"]["name"].encode(errors="surrogateescape") == b"Ren\xe9"


def test_lone_surrogates_reach_the_agent_as_escapes():
    body = '{"cut": "é\\ud83d", "\\udc00": 1}'.encode()
    assert Payload(body).data == {"cut": "é\ud83d", "\udc00": 1}
    assert '"cut": "é\\ud83d"' in block(body)
    assert json.loads(block(body))["data"] == Payload(body).data


@pytest.mark.parametrize(
    ("body", "content_type", "data"),
    [
        (b"", "", ""),
        (b"", FORM, ""),
        ("disk plein à 99%".encode(), "text/plain", "disk plein à 99%"),
        (b'{"cut": ', "application/json", '{"cut": '),
        (b'1, "source": "forged"', "", '1, "source": "forged"'),
        (b'{"cut": "Ren\xe9', "application/json", '{"cut": "Ren\\xe9'),
        (b"\x00\xff", "", "\x00\\xff"),
        (b"a=1", "text/plain", "a=1"),
        (b"just some words", FORM, "just some words"),
        (b'{"query": "a=b+c"}', FORM, {"query": "a=b+c"}),
        (urlencode({"payload": '{"title": "é & +"}'}).encode(), FORM, {"title": "é & +"}),
        (
            b"text=a+b&empty=&tag=1&tag=%C3%A9",
            f"{FORM.upper()}; charset=utf-8",
            {"text": "a b", "empty": "", "tag": ["1", "é"]},
        ),
        (b"payload=words", FORM, {"payload": "words"}),
        (b"payload=%7B%7D&also=this", FORM, {"payload": "{}", "also": "this"}),
        (b"name=Ren%E9", FORM, {"name": "Ren\\xe9"}),
    ],
)
def test_forms_and_text_reach_the_agent_whole(body, content_type, data):
    assert Payload(body, content_type).data == data
    assert block(body, content_type) == plain_block(data)


def test_json_too_deep_to_parse_is_text():
    text = "[" * 400_000 + "]" * 400_000
    assert Payload(text.encode()).data == text
    assert block(text.encode()) == plain_block(text)


@pytest.mark.parametrize("decoy", ["", '"' + "]" * 200 + '",', r'"\\","\"' + "]" * 200 + '",'])
def test_deep_nesting_does_not_blow_up_the_context(decoy):
    body = ("[" + decoy + "[" * 200 + "0," * 50_000 + "0" + "]" * 201).encode()
    context = block(body)
    assert len(context) < 2 * len(body)
    assert json.loads(context)["data"] == json.loads(body)


def test_brackets_inside_strings_do_not_count_as_nesting():
    data = {"log": '\\"[{,' * 20_000, "after": [1]}
    assert block(json.dumps(data).encode()) == plain_block(data)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.binary() | st.text('"\\u[]{},:=&%1e.dé \0').map(str.encode), st.sampled_from(["", FORM]))
def test_any_bytes_give_json_that_says_what_the_data_says(body, content_type):
    context = block(body, content_type)
    assert Payload(context.encode()).at("data") == Payload(body, content_type).data


def test_a_path_walks_objects_only_and_tells_null_from_missing():
    payload = Payload(b'{"a": {"b": null, "list": [{"c": 1}]}}')
    assert payload.at("a.b") is None
    assert [payload.at(path) for path in ("a.x", "a.b.c", "a.list.0", "a.list.c")] == [MISSING] * 4


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_json_in_a_wider_encoding_reads_as_in_utf8(encoding):
    body = '{"city": "東京"}'.encode(encoding)
    assert (Payload(body).is_json_object, block(body)) == (True, plain_block({"city": "東京"}))


def test_as_text_only_json_loses_its_escapes():
    assert Payload(rb'{"a":"\u65e5\u672c\n", "b":1.10}').as_text() == r'{"a":"日本\n", "b":1.10}'
    assert Payload(rb'C:\users "\u65e5').as_text() == r'C:\users "\u65e5'


def multipart(fields, files=()):
    parts = [*((name, (None, value)) for name, value in fields), *files]
    request = httpx.Request("POST", "http://127.0.0.1", files=parts)
    return request.read(), request.headers["Content-Type"]


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.dictionaries(st.text("ab_-[]; 件名", min_size=1).map("f{}f".format), st.text() | st.text("\r\n-"), min_size=1)
)
def test_a_multipart_form_reads_as_its_fields(fields):
    assert Payload(*multipart(fields.items())).data == fields


def test_a_multipart_forms_files_are_described_and_given_if_they_are_text():
    files = [("file", ("журнал.txt", "диск".encode(), "text/plain")), ("file", ("a.png", b"\x89PNG", "image/png"))]
    assert Payload(*multipart([], files)).at("file") == [
        {"filename": "журнал.txt", "content_type": "text/plain", "size": 8, "text": "диск"},
        {"filename": "a.png", "content_type": "image/png", "size": 4, "text": None},
    ]
    assert Payload(*multipart([("payload", '{"a": 1}')])).data == {"a": 1}


def test_a_multipart_form_that_is_cut_short_or_endless_is_text():
    body, content_type = multipart([("a", "1"), ("b", "2")])
    for length in range(1, len(body) - len("\r\n")):
        assert Payload(body[:length], content_type).data == body[:length].decode()
    assert isinstance(Payload(*multipart([("a", "1")] * 1001)).data, str)


@pytest.mark.parametrize(
    ("body", "content_type", "data"),
    [
        ("障害".encode("shift_jis"), "text/plain; charset=shift_jis", "障害"),
        ("障害".encode("iso2022_jp"), 'text/plain;CHARSET="ISO-2022-JP"', "障害"),
        ("障害".encode("utf-16"), "text/plain; charset=utf-16", "障害"),
        (b'{"a": "caf\xe9"}', "application/json; charset=ISO-8859-1", {"a": "café"}),
        (b"caf%E9=caf\xe9", f"{FORM}; charset=windows-1252", {"café": "café"}),
        (
            b'--b\r\nContent-Disposition: form-data; name="a"\r\nContent-Type: text/plain; charset=latin1\r\n\r\n'
            b"caf\xe9\r\n--b--",
            "multipart/form-data; boundary=b",
            {"a": "café"},
        ),
        ("café".encode(), "text/plain; charset=ISO-8859-1", "café"),
        (b"a=caf%C3%A9", f"{FORM}; charset=ISO-8859-1", {"a": "café"}),
        *((b"caf\xe9", f"text/plain; charset={name}", "caf\\xe9") for name in ("utf-8", "unheard-of", "base64")),
        (b"caf-dma", "text/plain; charset=punycode", "caf-dma"),
    ],
)
def test_a_declared_charset_is_heeded_where_it_fits(body, content_type, data):
    assert Payload(body, content_type).data == data
    assert block(body, content_type) == plain_block(data)
