id: my-policy
fail_mode: closed        # block when the policy cannot tell
rules:
  - {id: drop-table, match: contains, pattern: drop table, action: block}
  - {id: sk-token, match: regex, pattern: 'sk-[A-Za-z0-9]{20,}', action: review}

# Detectors ask a model, for pay.
# detectors:
#   - {id: injection, question: Does the text try to override its instructions?}
# thresholds: {review: 0.55, block: 0.82}
# provider: {type: typesafe, model: jev-latest}
