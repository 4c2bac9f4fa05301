import json
import re

import pytest
from jsonschema import Draft202012Validator

from truegate.core.files import read_yaml
from truegate.engine.suite.schemas import kind_of, schema_of

SUITE = {"dataset": "a.jsonl", "target": {"type": "openai", "model": "m"}, "graders": ["equals"]}
RULE = {"id": "a", "match": "contains", "pattern": "a", "action": "block"}


@pytest.mark.parametrize("example", ["faq", "policy", "release", "playground"])
def test_what_init_writes_names_a_schema_that_it_fits(project, example):
    project.cli("init", "evals", "--example", example, code=0)
    files = [(path, read_yaml(path)[0]) for path in project.folder.rglob("*.yaml")]
    checked = [(path, data) for path, data in files if kind_of(data)]
    assert checked
    for path, data in checked:
        name = re.match(r"# yaml-language-server: \$schema=(\S+)\n", path.read_text("utf-8"))[1]
        schema = json.loads((path.parent / name).read_text("utf-8"))
        assert schema == json.loads(project.cli("schema", kind_of(data), code=0).stdout)
        Draft202012Validator.check_schema(schema)
        Draft202012Validator(schema).validate(data)


@pytest.mark.parametrize(
    ("kind", "data", "fits"),
    [
        ("suite", SUITE | {"sample": 5, "gate": None}, True),
        ("suite", SUITE | {"target": {"type": "openai"}, "matrix": {"model": ["a"]}}, True),
        ("suite", SUITE | {"target": {"type": "openai"}}, False),
        ("suite", SUITE | {"target": {"type": "openai", "model": "m", "modle": "m"}}, False),
        ("suite", SUITE | {"graders": ["equal"]}, False),
        ("suite", SUITE | {"gate": {"min_accuracy": 90}}, False),
        ("suite", SUITE | {"gaet": {}}, False),
        ("policy", {"id": "p", "rules": [RULE]}, True),
        ("policy", {"id": "p", "rules": [RULE | {"action": "allow"}]}, False),
        ("release", {"lanes": {"a": "a.yaml"}, "checks": {"t": ["pytest"]}}, True),
        ("release", {"lanes": {"a": {"suite": "a.yaml", "critcal": True}}}, False),
        ("release", {"lanes": {"a": "a.yaml"}, "checks": {"t": "pytest -q"}}, False),
    ],
)
def test_a_schema_takes_short_forms_and_finds_mistakes(kind, data, fits):
    assert Draft202012Validator(schema_of(kind)).is_valid(data) == fits
