# Your models. Choose one with: --config <this file> --model <name>
# Keys stay in environment variables, never here. Proctor's docs/models.md describes every setting.
models:
  # A server of your own, such as vLLM. Ollama is at http://localhost:11434/v1.
  local:
    model: Qwen/Qwen2.5-Coder-7B-Instruct # the id that the server knows
    base_url: http://localhost:8000/v1
    tool_calls: text # native, if the server offers tool calls
    max_tokens: 2048
    price: { input: 0, output: 0 } # US dollars per million tokens

  # A hosted model. Well-known ones need no price.
  hosted:
    model: gpt-6-luna
    base_url: https://api.openai.com/v1
    api_key_env: OPENAI_API_KEY # the variable that holds the key
    max_tokens: 4096 # lets more requests run at once under --max-cost
    # requests_per_minute: 500
    # tokens_per_minute: 200000
  # A base model, which continues code and does not chat.
  base:
    model: Qwen/Qwen2.5-Coder-7B
    base_url: http://localhost:8000/v1
    api: completion
    fim: qwen # its fill-in-the-middle tokens
    price: { input: 0, output: 0 }
