# The same app, with a judge. Name yours below, or with --set graders.1.model.model=NAME.
name: rag-judged
dataset: cases.jsonl
target: {type: python, function: "assistant:answer", paid: false}
graders:
  - type: contains
  - type: faithfulness
    model: {type: openai, model: gpt-6-luna}
gate:
  metrics:
    faithfulness: {min: 0.95}
pin: [handbook.md]
