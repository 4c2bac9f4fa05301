#!/usr/bin/env bash
# The main step of ../action.yml. Inputs come in the environment, so none is ever read as code.
set -euo pipefail

refuse() {
  echo "::error::$1"
  exit 2
}
[[ $INPUT_COMMAND =~ ^(gate|run)$ ]] || refuse "The input 'command' is gate or run."
[[ $INPUT_NAME =~ ^[A-Za-z0-9_-]+$ ]] || refuse "The input 'name' takes letters, digits, _ and -."
[[ -z $INPUT_KEY || $INPUT_COMMAND == gate ]] || refuse "Only a gate has a bundle to sign. Remove 'key'."

home=$RUNNER_TEMP/$INPUT_NAME
results=$home/results
baseline=$home/baseline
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
  words+=(--set gate.max_drop=null --set gate.max_regressions=null)
elif [[ -e $baseline/$kept ]]; then
  words+=(--baseline "$baseline/$kept")
else
  echo "::notice::No baseline is cached. If a budget needs one, run the default branch once with new-baseline: true."
fi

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
truegate "${words[@]}" || code=$?
echo "::$token::"

if [[ -f $results/report.json ]]; then
  python - "$results/report.json" >>"$GITHUB_OUTPUT" <<'PYTHON'
import json, sys
with open(sys.argv[1], encoding="utf-8") as stream:
    print(f"verdict={json.load(stream)['verdict']}")
PYTHON
fi
if [[ $code == 0 && ! -f $results/report.json ]]; then
  echo "::error::Truegate ended without a verdict."
  code=1
fi
if [[ -e $results/$kept && ($code == 0 || $INPUT_NEW_BASELINE == true) ]]; then
  rm -rf "$baseline"
  mkdir "$baseline"
  cp -R "$results/$kept" "$baseline/"
  echo "baseline=true" >>"$GITHUB_OUTPUT"
fi
exit "$code"
