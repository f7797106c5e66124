# The names that --model knows. Put your own in a file of the same form and pass it with --config.
# docs/models.md describes every key.
models:
  # Hosted. Prices come from a bundled list; `price` overrides it.
  gpt-6-luna: &openai
    model: gpt-6-luna
    base_url: https://api.openai.com/v1
    api_key_env: OPENAI_API_KEY
    api: responses
    max_tokens_field: max_completion_tokens
  gpt-6-sol: { <<: *openai, model: gpt-6-sol }
  gpt-6.1-sol: { <<: *openai, model: gpt-6.1-sol }
  claude-sonnet-5-5: &anthropic
    model: claude-sonnet-5-5
    base_url: https://api.anthropic.com/v1
    api_key_env: ANTHROPIC_API_KEY
    api: anthropic
  claude-opus-5-5: { <<: *anthropic, model: claude-opus-5-5 }
  claude-haiku-5-5: { <<: *anthropic, model: claude-haiku-5-5 }
  gemini-3.5-flash: &gemini
    model: gemini-3.5-flash
    base_url: https://generativelanguage.googleapis.com/v1beta/openai
    api_key_env: GEMINI_API_KEY
    vision: true
  gemini-3.1-pro-preview: { <<: *gemini, model: gemini-3.1-pro-preview }
  deepseek-flash: &deepseek
    model: deepseek-flash
    base_url: https://api.deepseek.com/v1
    api_key_env: DEEPSEEK_API_KEY
  deepseek-v4-pro: { <<: *deepseek, model: deepseek-v4-pro, vision: false }

  # Azure: pass your resource's address with --base-url. `model` is the deployment's name.
  azure-gpt-6-luna:
    model: gpt-6-luna
    azure: true
    api: responses
    api_key_env: AZURE_OPENAI_API_KEY

  # Qwen2.5-Coder under vLLM, as in `vllm serve Qwen/Qwen2.5-Coder-3B`. The names without -instruct are base models.
  3b: &base
    model: Qwen/Qwen2.5-Coder-3B
    base_url: http://localhost:8000/v1
    api: completion
    fim: qwen
  7b: { <<: *base, model: Qwen/Qwen2.5-Coder-7B }
  14b: { <<: *base, model: Qwen/Qwen2.5-Coder-14B }
  3b-instruct: &instruct
    model: Qwen/Qwen2.5-Coder-3B-Instruct
    base_url: http://localhost:8000/v1
    tool_calls: text
  7b-instruct: { <<: *instruct, model: Qwen/Qwen2.5-Coder-7B-Instruct }
  14b-instruct: { <<: *instruct, model: Qwen/Qwen2.5-Coder-14B-Instruct }

  # Ollama, after `ollama pull qwen2.5-coder:7b`.
  ollama-qwen2.5-coder:
    model: qwen2.5-coder:7b
    base_url: http://localhost:11434/v1
    tool_calls: text
