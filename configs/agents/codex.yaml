# docs/installed-agents.md describes every key.
name: codex
version: 0.182.0
packages:
  agent:
    # The binaries are static.
    npm:
      linux-x64: &x64 "@openai/codex@{{version}}-linux-x64"
      linux-arm64: &arm64 "@openai/codex@{{version}}-linux-arm64"
      linux-x64-musl: *x64
      linux-arm64-musl: *arm64
apis:
  responses: {}
command:
  - "{{agent}}/vendor/{{machine}}-unknown-linux-musl/bin/codex"
  - exec
  - --json
  - --skip-git-repo-check
  - --dangerously-bypass-approvals-and-sandbox
  - "-"
stdin: "{{instruction}}"
env:
  CODEX_HOME: "{{home}}/codex"
  PROCTOR_MODEL_TOKEN: "{{token}}"
path: ["{{agent}}/vendor/{{machine}}-unknown-linux-musl/codex-path"]
files:
  codex/config.toml:
    model: "{{model}}"
    model_provider: proctor
    model_context_window: "{{context_tokens}}"
    check_for_update_on_startup: false
    web_search: disabled
    # A login shell would reset PATH, and so leave the task's environment.
    allow_login_shell: false
    shell_environment_policy: { inherit: all, ignore_default_excludes: true }
    model_providers:
      proctor:
        name: proctor
        base_url: "{{url}}/v1"
        env_key: PROCTOR_MODEL_TOKEN
        wire_api: responses
        stream_idle_timeout_ms: 3600000
    analytics: { enabled: false }
    feedback: { enabled: false }
    features: { plugins: false, shell_snapshot: false }
    mcp_servers: "{{mcp_servers}}"
mcp_servers:
  stdio: { command: "{{command}}", args: "{{args}}", required: true }
  streamable-http: { url: "{{url}}", http_headers: "{{headers}}", required: true }
skills_directory: codex/skills
volatile_text:
  - <current_date>[\d-]+
  - "Chunk ID: \\w+"
  - "Wall time:? [\\d.]+"
