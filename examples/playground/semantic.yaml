# Judges each answer against a golden, and checks which tools it took to get there.
name: playground-semantic
dataset: goldens.yaml
sample: {size: 5}             # one from each category; --full runs them all
require: [server_generation, round]
target:
  type: sse
  url: http://127.0.0.1:8787/playground/chat
  dialect: playground
  cookie: {name: playground_session, secret_env: PLAYGROUND_SECRET}
  max_per_hour: 30
  declares: {model: scripted}   # with app.py --model NAME, declare that name
concurrency: 2
graders:
  - type: transport
    terminal_reasons: [stop]
  - type: judge
    model: {type: openai, model: gpt-6-luna, base_url: "https://api.openai.com/v1", max_tokens: 600}
pin: [app.py, agent.py, tools.py, documents]
