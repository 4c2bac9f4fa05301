# The same conversations, graded on meaning. Each case is one paid call to the judge.
name: conversational_judged
dataset: cases/conversations.yaml
target: {type: python, function: "agent:answer", paid: false}
graders:
  - type: judge
    model: {type: openai, model: gpt-6-luna, price: {input: 1, output: 4}}
    max_evidence_chars: 0
    rubric: |
      Grade what the reply does about the user's last message, not its wording.
      If a request lacks a detail or could mean two things, the reply asks, and does not guess.
      If the user says to stop, the reply stops, says so, and does no more of that work.
      If the user corrected a detail, the reply uses the new value and keeps the other details.
      It may name the old value only as the one that was replaced.
      If the user asks for something said earlier, the reply gives that, and not a similar fact.
  # Free, and decides nothing: where it differs from the judge, read the row.
  - {type: text, field: checks, max_words: 50, report_only: true}
gate:
  critical: [clarification, interruption, correction, recall]
