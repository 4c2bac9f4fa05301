# Each lane has its own cases and its own denominator. A critical lane blocks on any failure.
lanes:
  prompt_regression: {suite: prompts.yaml, critical: true}
  conversational: {suite: conversational.yaml, critical: true}
  repo_map: {suite: repo_map.yaml, critical: true}
require_live: false   # two lanes are recorded: advisory, unless --require-live is given
