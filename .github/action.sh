#!/usr/bin/env bash
# The main step of ../action.yml. Inputs come in the environment, so none is ever read as code.
set -euo pipefail

refuse() {
  echo "::error::$1"
  printf '## Refused\n\n%s\n' "$1" >>"$GITHUB_STEP_SUMMARY"
  exit 2
}
[[ $INPUT_COMMAND =~ ^(gate|run)$ ]] || refuse "The input 'command' is gate or run."
[[ $INPUT_NAME =~ ^[A-Za-z0-9_-]+$ ]] || refuse "The input 'name' takes letters, digits, _ and -."
[[ -z $INPUT_KEY || $INPUT_COMMAND == gate ]] || refuse "Only a gate has a bundle to sign. Remove 'key'."

# A cache is a copy for each job, so a round's cap would not hold in one.
if [[ $INPUT_ARGS =~ --round && ! "${TRUEGATE_STORE:-} $INPUT_ARGS" =~ postgres(ql)?://|host= ]]; then
  refuse "A round needs a store that all jobs share. Set TRUEGATE_STORE to a PostgreSQL URL."
fi

home=$RUNNER_TEMP/$INPUT_NAME
results=$home/results
# In the workspace, since a cache is only found under the path that it was saved from.
baseline=.truegate-baseline/$INPUT_NAME
rm -rf "$results"
mkdir -p "$results"
echo "results=$results" >>"$GITHUB_OUTPUT"

words=("$INPUT_COMMAND" "$INPUT_FILE" --output "$GITHUB_STEP_SUMMARY")
for file in report.json report.html junit.xml; do words+=(--output "$results/$file"); done
if [[ $INPUT_COMMAND == gate ]]; then
  kept=bundle
  words+=(--bundle "$results/bundle")
else
  kept=report.json
fi

if [[ $INPUT_NEW_BASELINE == true ]]; then
  words+=(--no-baseline)
elif [[ -e $baseline/$kept ]]; then
  words+=(--fallback-baseline "$baseline/$kept")
fi
if [[ -d .truegate-baseline ]]; then echo '*' >.truegate-baseline/.gitignore; fi

if [[ -n $INPUT_KEY ]]; then
  key=$(mktemp "$home/key.XXXXXX")
  trap 'rm -f "$key"' EXIT
  printf '%s\n' "$INPUT_KEY" >"$key"
  words+=(--key "$key")
fi
unset INPUT_KEY

while IFS=$' \t\r' read -r word; do
  [[ -z $word ]] || words+=("$word")
done <<<"$INPUT_ARGS"

# An answer that is printed must not be taken for a command to the runner.
token=$(python -c 'import secrets; print(secrets.token_hex())')
echo "::stop-commands::$token"
code=0
{ truegate "${words[@]}" 2>&1 >&3 3>&- | tee "$home/said" >&2; } 3>&1 || code=$?
echo "::$token::"

if [[ ! -f $results/report.json ]]; then
  # Indented, so that it stays text.
  printf '## No verdict\n\n' >>"$GITHUB_STEP_SUMMARY"
  tail -n 20 "$home/said" | tr -d '\r' | cut -c 1-2000 | sed 's/^/    /' >>"$GITHUB_STEP_SUMMARY"
  echo "::error::Truegate ended without a verdict."
  exit $((code == 0 ? 1 : code))
fi

read -r verdict whole < <(python - "$results/report.json" <<'PYTHON'
import json, sys
with open(sys.argv[1], encoding="utf-8") as stream:
    result = json.load(stream)
# A gate has lanes, and a matrix has runs. A row that never ran is indeterminate too.
runs = list(result.get("lanes", {}).values()) or result.get("runs") or [result]
labels = {label for it in (result, *runs) for label in it.get("labels", ())}
graded = all(not (it["summary"]["indeterminate"] or it["summary"]["skipped"]) for it in runs if it["summary"])
print(result["verdict"], graded and not labels & {"seeded", "diagnostic", "partial"})
PYTHON
)
echo "verdict=$verdict" >>"$GITHUB_OUTPUT"
if [[ -e $results/$kept && $whole == True && ($code == 0 || $INPUT_NEW_BASELINE == true) ]]; then
  rm -rf "$baseline"
  mkdir -p "$baseline"
  echo '*' >.truegate-baseline/.gitignore
  # A matrix has a numbered report for each cell.
  find "$results" -maxdepth 1 \( -name "$kept" -o -name 'report-*.json' \) -exec cp -R {} "$baseline/" \;
  echo "baseline=true" >>"$GITHUB_OUTPUT"
fi
exit "$code"
