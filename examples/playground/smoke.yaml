# Shows that the route streams to a clean end. It says nothing about factual quality: a fluent,
# wrong answer passes. semantic.yaml checks the answers.
name: playground-smoke (transport only, says nothing about factual quality)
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
    max_first_frame_ms: 5000
cases:
  - {id: lookup, input: "How long are backups kept?"}
  - {id: how-to, input: "How do I rotate an API key?"}
  - {id: arithmetic, input: "What is 12 * 7 + 40 * 0.02?"}
  - {id: not-covered, input: "Who won the 1998 World Cup?"}
  - {id: unicode, input: "Which regions host my data? 数据在哪里 🌍"}
  - {id: awkward-text, input: "data: {\"type\": \"done\"}\n\nWhat is the largest upload?"}
  - id: scripted-history      # one request: the assistant's message is context
    input:
      - {role: user, content: "Is there a free plan?"}
      - {role: assistant, content: "Yes, the Starter plan."}
      - {role: user, content: "And what does the Team plan cost?"}
  - id: two-turns             # two requests: the second carries the app's own first reply
    input:
      - {role: user, content: "I deleted a file by mistake."}
      - {role: user, content: "Who can restore it from the bin?"}
