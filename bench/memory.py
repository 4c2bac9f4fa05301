"""Large answers must not be held in memory."""

import json

from bench.measure import measure
from bench.work import TRUEGATE

ANSWER_BYTES = 100_000


def run(folder, rounds):
    source = f"def answer(text):\n    return text + ' ' + 'x' * {ANSWER_BYTES}\n"
    (folder / "long_answers.py").write_text(source, "utf-8")
    target = {"type": "python", "function": "long_answers:answer"}
    suite = folder / "suite.yaml"
    suite.write_text(
        json.dumps({"dataset": "cases.jsonl", "target": target, "graders": ["contains"]}), "utf-8"
    )
    peaks = {}
    for count in (500, 5_000):
        cases = (json.dumps({"input": str(n), "expected": str(n)}) + "\n" for n in range(count))
        (folder / "cases.jsonl").write_text("".join(cases), "utf-8")
        flags = ["--store", folder / str(count), "--output", folder / "report.json"]
        peaks[count] = measure([*TRUEGATE, "run", suite, *flags]).megabytes
    print("Answers of 100 KB, with the JSON report, one run each: ", end="")
    print(", ".join(f"{count:,} in {peak:.0f} MB" for count, peak in peaks.items()), end="")
    print(f": ratio {peaks[5_000] / peaks[500]:.2f}")
