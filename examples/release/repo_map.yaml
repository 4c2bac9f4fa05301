name: repo_map
dataset: cases/queries.yaml
target: {type: python, function: "mapper:find", paid: false}
graders:
  - {type: retrieval, min_recall: 1, min_precision: 0.8}   # for files, functions and classes each
pin: [fixture]
