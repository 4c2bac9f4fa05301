"""One chat call and a contains check a case, as each program is told to do it."""

import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

TRUEGATE = [sys.executable, "-m", "truegate"]
MODULES = {
    "bare aiohttp": ["bench.bare"],
    "bare on uvloop": ["bench.bare", "uvloop"],
    "pydantic-evals": ["bench.peer"],
}


class Work(NamedTuple):
    cases: Path
    base_url: str
    concurrency: int

    @classmethod
    def of(cls, folder, base_url, count, concurrency):
        cases = folder / f"{count}.jsonl"
        with cases.open("w", encoding="utf-8") as stream:
            for number in range(count):
                question = f"Question {number}: what is the capital of France?"
                case = {"id": f"q{number}", "input": question, "expected": "Paris"}
                print(json.dumps(case), file=stream)
        target = {"type": "openai", "model": "bench", "base_url": base_url}
        suite = {
            "dataset": cases.name,
            "target": target | {"stream": "/stream" in base_url},
            "graders": ["contains"],
            "concurrency": concurrency,
        }
        cases.with_suffix(".yaml").write_text(json.dumps(suite), "utf-8")
        return cls(cases, base_url, concurrency)

    def argv(self, name, store=None):
        if name == "truegate":
            store = store or tempfile.mkdtemp(dir=self.cases.parent)
            suite = self.cases.with_suffix(".yaml")
            return [*TRUEGATE, "run", suite, "--confirm-paid", "--store", store]
        module, *more = MODULES[name]
        url = f"{self.base_url}/chat/completions"
        return [sys.executable, "-m", module, url, self.cases, str(self.concurrency), *more]
