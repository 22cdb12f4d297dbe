# yaml-language-server: $schema=../policy.schema.json
# An MCP server on the Streamable HTTP transport, where every message is JSON-RPC to /mcp.

upstream: ${UPSTREAM_URL:-http://127.0.0.1:3000}
redis: ${REDIS_URL:-}

tiers:
  anonymous: { rate: 1200/min }

endpoints:
  - match: POST /mcp # under overload, sessions stay alive and can cancel their work
    when: { body.method: [ping, notifications/*] }
    priority: critical
  - match: POST /mcp
    when: { body.method: tools/call }
    cost: 10
    timeout: 2min
    holdSlot: true # the result may come as an event stream
  - match: POST /mcp
    when: { body.method: tools/call, body.params.name: [deep_research, export_*] }
    priority: bulk
    cost: 100
    timeout: 10min
    holdSlot: true
  - match: /mcp # lists, resources, prompts, and the stream that GET opens

limits:
  sessions:
    match: POST /mcp
    when: { body.method: initialize }
    per: ip
    rate: 30/min
    cost: 1
  each-tool: # stops an agent that is stuck in a loop, and leaves it its other tools
    match: POST /mcp
    when: { body.method: tools/call }
    per: [caller, body.params.name]
    rate: 60/min
    cost: 1
  at-once: # agents call tools in parallel, so the fifth waits instead of failing
    match: POST /mcp
    when: { body.method: tools/call }
    per: header.mcp-session-id
    concurrent: 4
    maxDelay: 30s
