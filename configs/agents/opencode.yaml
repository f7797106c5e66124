# docs/installed-agents.md describes every key.
name: opencode
version: 1.19.6
packages:
  agent:
    npm:
      linux-x64: opencode-linux-x64-baseline@{{version}}
      linux-arm64: opencode-linux-arm64@{{version}}
      linux-x64-musl: opencode-linux-x64-baseline-musl@{{version}}
      linux-arm64-musl: opencode-linux-arm64-musl@{{version}}
  # It would otherwise download this for its search tools.
  ripgrep:
    npm:
      linux-x64: &x64 "@vscode/ripgrep-linux-x64@1.18.0"
      linux-arm64: &arm64 "@vscode/ripgrep-linux-arm64@1.18.0"
      linux-x64-musl: *x64
      linux-arm64-musl: *arm64
apis:
  chat: { sdk: "@ai-sdk/openai-compatible" }
  responses: { sdk: "@ai-sdk/openai" }
  anthropic: { sdk: "@ai-sdk/anthropic" }
# With 0, it chooses the reply's token limit itself.
defaults: { context_tokens: 128000, reply_tokens: 0 }
command: ["{{agent}}/bin/opencode", run, --format=json, --title=task, "--model=proctor/{{model}}"]
stdin: "{{instruction}}"
env:
  OPENCODE_CONFIG_DIR: "{{home}}/opencode"
  OPENCODE_DISABLE_AUTOUPDATE: 1
  OPENCODE_DISABLE_MODELS_FETCH: 1
  OPENCODE_DISABLE_LSP_DOWNLOAD: 1
  OPENCODE_DISABLE_DEFAULT_PLUGINS: 1
  OPENCODE_DISABLE_SHARE: 1
path: ["{{ripgrep}}/bin"]
files:
  # It asks npm for a plugin package at start. The variable npm_config_offline would reach the task's own npm.
  opencode/.npmrc: offline=true
  opencode/opencode.json:
    autoupdate: false
    share: disabled
    snapshot: false
    permission: { "*": allow, webfetch: deny, websearch: deny, codesearch: deny, question: deny }
    provider:
      proctor:
        npm: "{{sdk}}"
        options: { baseURL: "{{url}}/v1", apiKey: "{{token}}", timeout: false }
        models:
          "{{model}}": { limit: { context: "{{context_tokens}}", output: "{{reply_tokens}}" } }
    mcp: "{{mcp_servers}}"
mcp_servers:
  stdio: { type: local, command: "{{argv}}" }
  sse: &remote { type: remote, url: "{{url}}", headers: "{{headers}}", oauth: false }
  streamable-http: *remote
skills_directory: opencode/skills
volatile_text:
  - "Today's date: [\\w ]+"
