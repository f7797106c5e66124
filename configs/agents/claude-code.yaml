# docs/installed-agents.md describes every key.
name: claude-code
version: 2.1.361
packages:
  agent:
    npm:
      linux-x64: "@anthropic-ai/claude-code-linux-x64@{{version}}"
      linux-arm64: "@anthropic-ai/claude-code-linux-arm64@{{version}}"
      linux-x64-musl: "@anthropic-ai/claude-code-linux-x64-musl@{{version}}"
      linux-arm64-musl: "@anthropic-ai/claude-code-linux-arm64-musl@{{version}}"
apis:
  anthropic: {}
command:
  - "{{agent}}/claude"
  - --print
  - --model={{model}}
  - --output-format=stream-json
  - --verbose
  - --permission-mode=bypassPermissions
  - --disallowedTools=WebSearch,WebFetch
  - --mcp-config={{home}}/mcp.json
stdin: "{{instruction}}"
env:
  ANTHROPIC_BASE_URL: "{{url}}"
  ANTHROPIC_API_KEY: "{{token}}"
  ANTHROPIC_DEFAULT_HAIKU_MODEL: "{{model}}"
  ANTHROPIC_DEFAULT_SONNET_MODEL: "{{model}}"
  ANTHROPIC_DEFAULT_OPUS_MODEL: "{{model}}"
  CLAUDE_CODE_SUBAGENT_MODEL: "{{model}}"
  CLAUDE_CODE_MAX_CONTEXT_TOKENS: "{{context_tokens}}"
  CLAUDE_CODE_MAX_OUTPUT_TOKENS: "{{reply_tokens}}"
  CLAUDE_CONFIG_DIR: "{{home}}/claude"
  # A request may wait for the run's rate limit or cost limit.
  API_TIMEOUT_MS: 3600000
  CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS: 3600000
  CLAUDE_STREAM_IDLE_TIMEOUT_MS: 3600000
  CLAUDE_BYTE_STREAM_IDLE_TIMEOUT_MS: 3600000
  # Without this, it refuses the permission mode as root.
  IS_SANDBOX: 1
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: 1
  DISABLE_AUTOUPDATER: 1
  DISABLE_TELEMETRY: 1
  DISABLE_ERROR_REPORTING: 1
files:
  mcp.json: { mcpServers: "{{mcp_servers}}" }
mcp_servers:
  stdio: { type: stdio, command: "{{command}}", args: "{{args}}" }
  sse: { type: sse, url: "{{url}}", headers: "{{headers}}" }
  streamable-http: { type: http, url: "{{url}}", headers: "{{headers}}" }
skills_directory: claude/skills
volatile_text:
  - Today's date is [\d/-]+
