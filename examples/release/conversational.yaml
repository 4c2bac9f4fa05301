name: conversational
dataset: cases/conversations.yaml
target: {type: recorded, field: recorded}   # live: {type: python, function: "agent:answer", paid: false}
graders:
  # No `similarity` here: "I have not stopped" shares nearly every word with "I have stopped".
  - {type: text, field: checks, max_words: 50}
gate:
  critical: [clarification, interruption, correction, recall]
