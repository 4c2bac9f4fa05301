name: rag
dataset: cases.jsonl        # model-labelled: each case's relevant sections, and their gains
target:
  type: python
  function: assistant:answer
  options: {top: 3, order: score}
  paid: false
graders:
  - type: contains          # the answer has the case's `expected`
  - {type: text, name: brief, max_words: 35}
  - {type: retrieval, name: mrr, metric: mrr, source: context, field: relevant, graded: true}
  - {type: retrieval, name: ndcg, metric: ndcg, k: 3, source: context, field: relevant, graded: true}
baseline: baseline.jsonl
gate:
  metrics:
    mrr: {min: 0.9}
    ndcg: {max_drop: 0.05}
    cost_usd: {max_rise: 0.2}
pin: [handbook.md]
