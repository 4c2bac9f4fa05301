# This runs offline, from calls.json. No real model wrote those replies: they were recorded from a
# scripted stand-in server, so they show how a replay works, and nothing of any model's skill.
# To record a real one, set OPENAI_API_KEY and run:
#   truegate run suite.yaml --record calls.json --confirm-paid --max-calls 40
name: agent
dataset: cases.jsonl        # model-written
target:
  type: python
  session: shop:Shop
  proxy: {openai: {}, max_calls: 8, max_tokens: 2000}
replay: calls.json
graders:
  - {type: equals, name: orders, source: state, field: orders}
  - {type: tools, field: calls}
  - type: contains
