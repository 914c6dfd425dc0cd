from app.kit.diffs import diff


def changes(before, after):
    return {each.field: each.lines for each in diff(before, after)}


def test_a_long_text_shows_the_lines_around_each_change():
    before = [f"line {number} " for number in range(20)]
    after = ["first", *before[1:-1], "@@ last"]
    assert changes({"prompt": "\n".join(before)}, {"prompt": "\n".join(after)})["prompt"] == [
        *("-line 0 ", "+first", " line 1 ", " line 2 ", " line 3 "),
        "@@",
        *(" line 16 ", " line 17 ", " line 18 ", "-line 19 ", "+@@ last"),
    ]


def test_a_new_step_leaves_those_after_it_unchanged():
    build, test = {"name": "build", "prompt": "Build."}, {"name": "test", "prompt": "Test."}
    assert changes({"steps": [test]}, {"steps": [build, test]}) == {
        "steps": ["+build", " test"],
        "steps.build.name": ["+build"],
        "steps.build.prompt": ["+Build."],
    }
    assert changes({"steps": [build, test]}, {"steps": [test, build]}).keys() == {"steps"}


def test_values_that_look_alike_differ():
    before = {"inputs": {"a": 1, "b": 0, "c": None, "same": [1]}}
    assert changes(before, {"inputs": {"a": "1", "b": False, "d": {}, "e": "", "same": [1]}}) == {
        "inputs.a": ["-1", '+"1"'],
        "inputs.b": ["-0", "+false"],
        "inputs.c": ["-null"],
        "inputs.d": ["+{}"],
        "inputs.e": ["+"],
    }
