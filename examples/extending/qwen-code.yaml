# proctor run ml-bench --agent ./qwen-code.yaml --model NAME
name: qwen-code
version: 0.35.1
packages:
  agent: { npm: "@qwen-code/qwen-code@{{version}}" }
  # It also runs on Node.js, which needs a libstdc++ in the image.
  bun:
    npm:
      linux-x64: "@oven/bun-linux-x64-baseline@1.4.4"
      linux-arm64: "@oven/bun-linux-aarch64@1.4.4"
apis:
  chat: {}
command:
  ["{{bun}}/bin/bun", --no-install, "{{agent}}/cli-entry.js", --auth-type=openai, --yolo, --output-format=stream-json]
stdin: "{{instruction}}"
env:
  OPENAI_BASE_URL: "{{url}}/v1"
  OPENAI_API_KEY: "{{token}}"
  OPENAI_MODEL: "{{model}}"
  QWEN_HOME: "{{home}}"
files:
  settings.json:
    general: { enableAutoUpdate: false }
    privacy: { usageStatisticsEnabled: false }
    telemetry: { enabled: false }
    memory: { enableManagedAutoMemory: false, enableManagedAutoDream: false }
    tools: { exclude: [web_fetch, web_search] }
    mcpServers: "{{mcp_servers}}"
mcp_servers:
  stdio: { command: "{{command}}", args: "{{args}}" }
  sse: { url: "{{url}}", headers: "{{headers}}" }
  streamable-http: { httpUrl: "{{url}}", headers: "{{headers}}" }
