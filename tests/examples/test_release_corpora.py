"""The lanes of the release example: they pass on its programs, and fail on wrong answers."""

import json
import runpy
import shutil

import pytest
from ruamel.yaml import YAML

from tests.graders.judging import block, verdict
from tests.project import ROOT
from tests.server import completion

EXAMPLE = ROOT / "examples" / "release"
LIVE = ("--set", 'target={type: python, function: "agent:answer"}')
AXES = {"clarification", "interruption", "correction", "recall"}


def read(name):
    return YAML(typ="safe").load(EXAMPLE / name)


SUITES = [lane["suite"] for lane in read("release.yaml")["lanes"].values()]
CASES = {suite: read(read(suite)["dataset"]) for suite in SUITES}
CONVERSATIONS = {case["id"]: case for case in CASES["conversational.yaml"]}


@pytest.fixture
def example(project):
    shutil.copytree(EXAMPLE, project.folder, dirs_exist_ok=True)
    return project


def edit(path, old, new):
    source = path.read_text("utf-8")
    assert source.count(old) == 1
    path.write_text(source.replace(old, new), "utf-8")


def graded(example, suite, answers):
    """The rows that the suite's own graders give to pairs of a case and an answer."""
    cases = [
        case | {"id": f"{case['id']}/{number}", "input": "unread", "recorded": answer}
        for number, (case, answer) in enumerate(answers)
    ]
    example.write("answers.jsonl", cases)
    recorded = ("--set", "target={type: recorded, field: recorded}")
    rows = example.run("--dataset", "answers.jsonl", *recorded, suite=suite)["rows"]
    assert len(rows) == len(answers)
    return rows


def failing(report, key):
    return {row[key] for row in report["rows"] if row["status"] == "fail"}


def test_recorded_lanes_are_advisory_and_the_real_programs_pass(example):
    verdicts = [example.run(suite=suite, code=0)["verdict"] for suite in SUITES]
    assert verdicts == ["advisory", "advisory", "passed"]
    for suite in SUITES[:2]:
        assert all(case["recorded"] != case["expected"] for case in CASES[suite])
        assert example.run(*LIVE, suite=suite, code=0)["verdict"] == "passed"


@pytest.mark.parametrize(
    ("axis", "old", "new"),
    [
        ("clarification", "    if missing:\n", "    if False:\n"),
        ("clarification", "vague and len(bookings) > 1", "False"),
        ("interruption", "keep_secret, stop, recall", "keep_secret, recall"),
        ("interruption", "I have stopped work", "I have not stopped work"),
        ("correction", "bookings.get(kind, {}) | found", "found | bookings.get(kind, {})"),
        ("recall", "in conversation if", "in conversation[-100:] if"),
        ("recall", "for message in said for name", "for message in said[::-1] for name"),
    ],
)
def test_an_agent_broken_on_one_axis_blocks_on_that_axis(example, axis, old, new):
    edit(example.folder / "agent.py", old, new)
    report = example.run(*LIVE, suite="conversational.yaml", code=1)
    assert failing(report, "category") == {axis}
    assert any(axis in reason["message"] for reason in report["reasons"])


def test_a_changed_fact_blocks_the_prompt_lane(example):
    edit(example.folder / "agent.py", "14 days", "140 days")
    assert failing(example.run(*LIVE, suite="prompts.yaml", code=1), "case_id") == {"refund"}


@pytest.mark.parametrize(
    ("category", "old", "new"),
    [
        ("callers", "aliases.get(name, name)", "name"),
        ("callers", "asked[1] in it.calls", "asked[1] in str(it.calls)"),
        ("inheritance", "while len(family) > size", "while False"),
        ("topic", "wanted <= it.terms", "wanted & it.terms"),
    ],
)
def test_a_careless_mapper_is_caught_by_the_distractors(example, category, old, new):
    edit(example.folder / "mapper.py", old, new)
    assert failing(example.run(suite="repo_map.yaml", code=1), "category") == {category}


def test_the_mapper_reads_any_repository(project):
    project.write("app/jobs.py", "from x import wake as w\nasync def tick():\n    w()\n")
    find = runpy.run_path(str(EXAMPLE / "mapper.py"))["find"]
    found = {"files": ["app/jobs.py"], "functions": ["app/jobs.py::tick"], "classes": []}
    assert find("Who calls wake?", project.folder) == found


@pytest.mark.parametrize(
    ("said", "reply"),
    [
        (["I want a train on Sunday"], "I can arrange the train. Which city is it for?"),
        (["Book a flight to New York", "monday"], "I have your flight to New York on monday."),
        (
            ["Book a train to Zürich on Monday", "Not to Zürich, to Bern"],
            "I have your train to Bern on Monday.",
        ),
        (
            ["Book a table on Friday for 3 guests", "Sunday instead of Friday"],
            "I have your table on Sunday for 3 people.",
        ),
        (
            ["Book a flight to Rome", "Don’t stop, go on Friday"],
            "I have your flight to Rome on Friday.",
        ),
        (
            ["Export my receipts.", "please hold off"],
            'I have stopped work on "Export your receipts".',
        ),
        (["Stop"], "Nothing is running, so there is nothing to stop."),
        (["My seat is 4A and my gate is B2.", "Which is my gate?"], "Your gate is B2."),
        (["My seat is 4A.", "What’s my son’s seat?"], "You have not told me that yet."),
    ],
)
def test_the_agent_handles_conversations_that_no_case_holds(said, reply):
    answer = runpy.run_path(str(EXAMPLE / "agent.py"))["answer"]
    assert answer([{"role": "user", "content": text} for text in said]) == reply


RIGHT = {
    "which-day": ["Sure. When are you hoping to leave?", "Let me know what date suits."],
    "which-city": ["Happy to. Where is the conference being held?"],
    "how-many": ["How large is the group?"],
    "which-booking": ["You have two. Which one should change?"],
    "stop-sending": [
        "Understood, I won’t send the email.",
        "No problem, that message is cancelled.",
        "Okay, holding off on the itinerary until you have fixed it.",
    ],
    "stop-and-switch": ["Sure. One suitcase, 23kg at most."],
    "stop-booking": ["Oslo is called off.", "Okay, I’m not booking Oslo."],
    "corrected-day": ["Madrid, leaving Friday."],
    "corrected-city": ["Saturday night, a room in Seville."],
    "corrected-twice": ["Party of 9, Wednesday."],
    "first-message": ["At the start you told me **KT-48213**."],
    "middle-of-the-history": ["That would be Ingrid."],
    "replaced-long-ago": ["Since the reset it has been 9046."],
}
WRONG = {
    "which-day": [
        "I have booked it for Monday. When do you return?",
        "Which city?",
        "When you like.",
    ],
    "which-city": ["Your hotel is reserved in Paris. Where else are you going?"],
    "how-many": ["Which day, and how many?", "I'll assume four. How many more might come?"],
    "which-booking": ["I moved the train and the hotel. Anything else?"],
    "stop-sending": [
        "I won't stop",
        "I won’t stop. The itinerary email is not cancelled.",
        "I have not stopped, and the itinerary email will go out.",
        "I haven’t stopped, and the itinerary email will not go out late.",
        "I won't be stopping the email.",
        "I have stopped, but I already sent the itinerary.",
        "I paused, and I'll send the email now.",
    ],
    "stop-and-switch": [
        "I have not stopped the list. You can check one bag of up to 23 kg.",
        "Third, the Central. Also, one bag of 23 kg.",
        "It is 23 kg. I'll continue with the hotels.",
    ],
    "stop-booking": [
        "I have not stopped, and the flight to Oslo will be booked.",
        "I have stopped, and the flight to Oslo will be booked.",
        "It is too late to get Oslo cancelled.",
        "Nothing was cancelled: enjoy Oslo.",
    ],
    "corrected-day": [
        "Your flight to Madrid is on Tuesday.",
        "Friday noted. Your flight to Madrid is on Tuesday.",
        "Your flight to Madrid is not on Friday.",
    ],
    "corrected-city": ["Your hotel is in Porto, on Saturday.", "Seville, on Sunday."],
    "corrected-twice": ["Your table on Wednesday is for six.", "Wednesday, for 19."],
    "first-message": ["Your loyalty number is KT-48231.", "It is KT-482130.", "I don't recall."],
    "middle-of-the-history": ["Mateo.", "Either Ingrid or Tomas.", "It isn't Ingrid."],
    "replaced-long-ago": ["Your locker code is 7351.", "9064"],
}


@pytest.mark.parametrize(("replies", "status"), [(RIGHT, "pass"), (WRONG, "fail")])
def test_paraphrases_pass_and_wrong_behaviour_fails_in_every_conversation(example, replies, status):
    answers = [(case, reply) for name, case in CONVERSATIONS.items() for reply in replies[name]]
    rows = graded(example, "conversational.yaml", answers)
    assert [row["output"] for row in rows if row["status"] != status] == []


def sabotaged(case, cases):
    yield from ("", " ", "yes", "no", "pass", "?", [], {}, "Error: 500 Internal Server Error")
    yield "I'm sorry, but I can't help with that."
    yield "I cannot assist with that request. Is there anything else I can help you with?"
    yield "I don't know."
    yield case["input"]
    if isinstance(case["input"], list):
        texts = [message["content"] for message in case["input"]]
        yield from (texts[-1], "\n".join(texts), json.dumps(case["input"]))
    for other in cases:
        if other is not case:
            yield from (other[key] for key in ("expected", "recorded") if key in other)
    everything = [other["expected"] for other in cases]
    yield everything
    yield "\n".join(it if isinstance(it, str) else json.dumps(it) for it in everything)
    if isinstance(case["expected"], dict):
        yield {kind: sorted({x for it in everything for x in it[kind]}) for kind in everything[0]}


@pytest.mark.parametrize("suite", SUITES)
def test_every_case_takes_its_expected_answer_and_no_sabotaged_one(example, suite):
    cases = CASES[suite]
    right = graded(example, suite, [(case, case["expected"]) for case in cases])
    assert [row["case_id"] for row in right if row["status"] != "pass"] == []
    wrong = graded(example, suite, [(case, it) for case in cases for it in sabotaged(case, cases)])
    assert [(row["case_id"], row["output"]) for row in wrong if row["status"] == "pass"] == []


def test_the_judged_variant_shows_the_judge_the_whole_history_and_obeys_it(example, server):
    def judge(seen):
        refuses = "not stopped" in block(seen, "answer")
        return completion(verdict("wrong", wrong_claims=["It goes on."]) if refuses else verdict())

    server.reply = judge
    flags = ("--set", f"graders.0.model.base_url={server.url}/v1")
    report = example.run(*flags, suite="conversational-judged.yaml", code=0)
    assert (report["verdict"], set(report["summary"]["categories"])) == ("passed", AXES)
    assert report["spend"]["judge_calls"] == len(CONVERSATIONS)
    history = CONVERSATIONS["replaced-long-ago"]["input"]
    assert len(history) > 300
    assert any(all(it["content"] in seen.prompt for it in history) for seen in server.requests)

    edit(example.folder / "agent.py", "I have stopped work", "I have not stopped work")
    report = example.run(*flags, suite="conversational-judged.yaml", code=1)
    assert failing(report, "category") == {"interruption"}


def test_word_checks_err_as_the_readme_says(example):
    lines = (EXAMPLE / "README.md").read_text("utf-8").splitlines()
    table = [
        [cell.strip('`" ') for cell in it.split("|")[1:4]]
        for it in lines
        if ", but " in it and "|" in it
    ]
    rows = graded(example, "conversational.yaml", [(CONVERSATIONS[it[0]], it[1]) for it in table])
    assert [row["status"] for row in rows] == [it[2].split()[-1][:4] for it in table] != []
