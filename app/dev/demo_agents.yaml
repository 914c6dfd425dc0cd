# The AGENTS_FILE of the Compose file. `autonomous dev` gives it its own addresses.
tool_servers:
  shop:
    command: [python, -m, app.dev.demo_tools]
agents:
  demo-tools:
    protocol: openai
    url: http://demo-agent:8001/v1
    model: demo
    description: "Not a model: it reads a made-up shop's logs, and asks before it rolls a service back."
    allow: everyone
    price: {input: 0, output: 0}
    tools:
      shop: {read: ["list_*", "get_*"], ask: [roll_back]}
