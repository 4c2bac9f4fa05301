name: prompt_regression
dataset: cases/prompts.yaml
target: {type: recorded, field: recorded}   # live: {type: python, function: "agent:answer", paid: false}
graders:
  - type: text
    field: checks                 # each case's own, added to these
    forbidden: [as an AI, DESK-7731]
    max_words: 45
  - type: similarity              # shared words with `expected`: it notices drift, not meaning
    threshold: 0.4
