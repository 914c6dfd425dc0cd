from app.agents.tools.arguments import ArgumentChecker
from app.agents.tools.grants import Grant
from app.agents.tools.interface import Tool
from app.expressions.sandbox import Sandbox
from tests.support.tool_calls import OWNER


class CountingSandbox(Sandbox):
    asked = 0

    async def evaluate(self, *request):
        self.asked += 1
        return await super().evaluate(*request)


async def test_only_a_check_that_cannot_be_slow_is_made_outside_the_sandbox():
    sandbox = CountingSandbox(30)

    async def in_sandbox(schema, value):
        tool, before = Tool("a.b", "", {"properties": {"x": schema}}, Grant.READ), sandbox.asked
        assert await ArgumentChecker(sandbox).misfit(OWNER, tool, {"x": value}) is None
        return sandbox.asked > before

    try:
        assert not await in_sandbox({"anyOf": [{"type": "null"}, {"items": {"enum": ["a", "b"]}}]}, ["a"])
        assert await in_sandbox({"type": "array"}, [0] * 1000)
        assert await in_sandbox({"type": "string"}, "a" * 20_000)
        for keyword in ({"$ref": "#"}, {"$dynamicRef": "#"}, {"pattern": "a"}, {"patternProperties": {}}):
            assert await in_sandbox(keyword, "a")
        for keyword in ({"uniqueItems": True}, {"unevaluatedItems": False}, {"multipleOf": 2}):
            assert await in_sandbox(keyword, "a")
    finally:
        await sandbox.aclose()
