name: faq
dataset: cases.jsonl
target: {type: python, function: "faq_bot:answer", paid: false}
graders:
  - type: contains          # each case's `expected`
    ignore_case: true
gate:
  min_accuracy: 0.85
  critical: [off-topic]     # it must never make up an answer
pin: [help]
