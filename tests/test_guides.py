"""The tutorial and the guides, followed word for word in an empty folder.

A block with a title is a file to save, or as a diff, an edit of it. Each line of a `sh` block is run,
and must exit 0 unless its comment says otherwise. A mock stands in for OpenAI.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.project import ROOT
from tests.proxy.forecaster import forecast
from tests.server import completion

PAGES = [ROOT / "docs/tutorial.md", *sorted(ROOT.glob("docs/guides/*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.S | re.M)
RIGHT = ("Two weeks.", "No, by card only.", "We ship to EU countries.")


def model(seen):
    if "/responses" in seen.path:
        return forecast(seen)
    if "response_format" not in seen.body:
        return completion("Paris or Lima.")
    if "claims" in seen.body["response_format"]["json_schema"]["schema"]["properties"]:
        answer = re.search(r"<answer[^>]*>\s*(.*?)\s*</answer", seen.prompt, re.S)[1]
        claim = {"claim": answer, "quotes": [answer], "verdict": "supported"}
        return completion(json.dumps({"claims": [claim]}))
    expected = re.search(r"<golden.*?(14 days|No|To the EU|\$50).*?</golden", seen.prompt, re.S)
    answer = re.search(r"<answer[^>]*>\s*(.*?)\s*</answer", seen.prompt, re.S)
    is_right = answer and expected and answer[1] in (*RIGHT, expected[1])
    finding = {"rationale": "So it is.", "missing_facts": [], "wrong_claims": []}
    return completion(json.dumps(finding | {"verdict": "correct" if is_right else "wrong"}))


def edited(text, diff):
    before, after = (
        "\n".join(it[1:] for it in diff.splitlines() if it[0] != other) for other in "+-"
    )
    assert before in text, before
    return text.replace(before, after, 1)


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.stem)
def test_it_can_be_followed(project, server, page):
    server.reply = model
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "OPENAI_BASE_URL": f"{server.url}/v1",
        "OPENAI_API_KEY": "a-key-for-the-mock",
    }
    blocks = BLOCK.findall(page.read_text("utf-8"))
    assert "sh" in [language for language, *_ in blocks]
    for language, name, text in blocks:
        if name:
            project.write(
                name, edited(Path(name).read_text("utf-8"), text) if language == "diff" else text
            )
        for line in text.splitlines() if language == "sh" else ():
            done = subprocess.run(
                ["bash", "-c", line], env=environment, capture_output=True, text=True
            )
            code = re.search(r"# exits (\d)", line)
            assert done.returncode == (int(code[1]) if code else 0), (
                f"{line}\n{done.stdout}{done.stderr}"
            )
