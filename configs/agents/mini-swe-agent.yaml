# docs/installed-agents.md describes every key.
name: mini-swe-agent
version: 3.1.0
packages:
  agent: { pypi: "mini-swe-agent=={{version}}", python: "3.13" }
apis:
  chat: { provider: openai, model_class: litellm, api_path: /v1 }
  responses: { provider: openai, model_class: litellm_response, api_path: /v1 }
  anthropic: { provider: anthropic, model_class: litellm, api_path: "" }
defaults: { context_tokens: 128000 }
command:
  - "{{agent}}/python/bin/python"
  - -I
  - -m
  - minisweagent.run.mini
  - --agent-class=default
  - --cost-limit=0
  - --output={{home}}/trajectory.json
  - --config=mini.yaml
  - --config={{home}}/run.yaml
env:
  MSWEA_CONFIGURED: true
  MSWEA_COST_TRACKING: ignore_errors
  MSWEA_GLOBAL_CONFIG_DIR: "{{home}}/config"
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
files:
  run.yaml:
    run: { task: "{{instruction}}" }
    model:
      model_name: "{{provider}}/{{model}}"
      model_class: "{{model_class}}"
      context_window: "{{context_tokens}}"
      model_kwargs: { api_base: "{{url}}{{api_path}}", api_key: "{{token}}", timeout: 3600 }
logs: [trajectory.json]
