from xml.etree import ElementTree

import pytest
import xmlschema
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from tests import results
from truegate.core.report import Reason
from truegate.render import formats, junit, outline


@pytest.fixture(scope="module")
def parse(data):
    """The suites of a valid file whose counts are those of its tests."""
    schema = xmlschema.XMLSchema(data / "junit" / "JUnit.xsd")

    def suites(text):
        root = ElementTree.fromstring(text.encode())
        schema.validate(root)
        for suite in root:
            found = [
                len(suite.findall(f"testcase{it}")) for it in ("", "/failure", "/error", "/skipped")
            ]
            assert found == [
                int(suite.get(it)) for it in ("tests", "failures", "errors", "skipped")
            ]
        return list(root)

    return suites


def outcomes(suite):
    tests = suite.iter("testcase")
    return {it.get("name"): (it[0].tag, it[0].get("type")) if len(it) else None for it in tests}


def test_one_pass_and_three_raises_are_three_errors(project, parse):
    report = results.run(["ok", "raise", "raise", "raise"])
    verdict, rows = parse(results.save("run", report, project.folder / "a.xml"))
    assert outcomes(verdict) == {"verdict": ("failure", "blocked")}
    assert outcomes(rows) == {"1": None} | dict.fromkeys("234", ("error", "target"))
    assert rows.find("properties/property[@name='accuracy']").get("value") == "0.25"
    assert "the app is down" in rows.find("testcase/error").get("message")


@pytest.mark.parametrize("kind", results.KINDS[:3])
def test_a_block_with_no_failing_row_is_a_failure(project, parse, kind):
    report = results.run(["ok"], gate={"critical": ["absent"]})
    verdict, *runs = parse(results.save(kind, report, project.folder / "a.xml"))
    assert outcomes(verdict)["verdict"] == ("failure", "blocked")
    assert any("'absent' has no case" in it.text for it in verdict.iter("failure"))
    assert all(outcomes(it) == {"1": None} for it in runs)


def test_rows_that_a_gate_allows_are_no_failures_and_say_why(project, parse):
    report = results.run(["ok", "no", "raise"], gate={"min_accuracy": 0.3, "max_indeterminate": 1})
    verdict, rows = parse(results.save("run", report, project.folder / "a.xml"))
    assert outcomes(verdict) == {"verdict": None}
    assert outcomes(rows) == {"1": None, "2": ("skipped", None), "3": ("skipped", None)}
    assert (rows.get("failures"), rows.get("errors"), rows.get("skipped")) == ("0", "0", "2")
    assert rows.find("testcase/skipped").text.startswith("Did not pass (within the gate's budget)")


def test_a_reader_of_bodies_and_names_sees_every_reason_and_label(project, parse):
    good, bad = results.run(["ok"]), results.run(["no"])
    lanes = {"bad": bad, "old": structs.replace(good, verdict="advisory", labels=["recorded"])}
    checks = {"silent": results.check(1, "")}
    formats.save_release(results.release(lanes, "blocked", checks=checks), "a.xml")
    verdict, *runs = parse((project.folder / "a.xml").read_text("utf-8"))
    failures = [it for suite in (verdict, *runs) for it in suite.iter("failure")]
    assert len(failures) == 4 and all(it.text.startswith(it.get("message")) for it in failures)
    assert "recorded" in verdict.find("testcase").get("classname")


def test_rows_that_stopping_early_spared_are_skipped(project, parse):
    report = results.run(["ok"] * 60, gate={"min_accuracy": 0.5}, stop_early=True)
    verdict, rows = parse(results.save("run", report, project.folder / "a.xml"))
    assert outcomes(verdict) == {"verdict": None}
    assert set(outcomes(rows).values()) == {None, ("skipped", None)}


def test_lanes_and_checks_are_tests(project, parse):
    good, bad = results.run(["ok"]), results.run(["no"])
    recorded = structs.replace(good, verdict="advisory", labels=["recorded"])
    lanes = {"good": good, "gone": None, "tone": bad, "old": recorded}
    checks = {"unit": results.check(1, "1 failed"), "slow": results.check(None, error="timed out")}
    formats.save_release(
        results.release(lanes, "blocked", checks=checks, optional=["tone"]), "a.xml"
    )
    verdict, *runs = parse((project.folder / "a.xml").read_text("utf-8"))
    assert outcomes(verdict) == {
        "verdict": ("failure", "blocked"),
        "good": None,
        "gone": ("failure", "blocked"),
        "tone": ("skipped", None),
        "old": ("skipped", None),
        "unit": ("failure", "check"),
        "slow": ("error", "check"),
    }
    assert runs[-1].get("name") == "old [critical, recorded (simulated)]"


@pytest.mark.parametrize(
    ("finding", "expected"),
    [("worse", ("failure", "worse")), ("cannot_tell", ("skipped", None)), ("better", None)],
)
def test_a_comparison_fails_when_it_is_worse(parse, finding, expected):
    verdict, _ = parse("".join(junit.render(outline.of_comparison(results.comparison(finding)))))
    assert outcomes(verdict) == {"verdict": expected}


@pytest.mark.parametrize("kind", results.KINDS)
def test_characters_that_xml_forbids_are_spelt_out(project, parse, kind):
    odd = "a\x1b\x00\ufffe\uffff]]>--><&\"'\r\n🙂漢"
    report = results.run([{"id": odd + "\ud800", "category": odd, "input": odd}], name=odd)
    suites = parse(results.save(kind, report, project.folder / "a.xml", odd))
    assert any(
        name.startswith("a\\x1b\\x00\\ufffe\\uffff]]>--><&\"'\n🙂漢")
        for name in outcomes(suites[-1])
    )


@settings(max_examples=50)
@given(st.text(st.characters() | st.sampled_from("\x00\x0b\ud800\uffff<&\r ")))
def test_any_text_leaves_the_file_valid(parse, text):
    found = outline.of_comparison(results.comparison(name=text))
    found = structs.replace(found, reasons=[Reason("x", text)])
    assert len(parse("".join(junit.render(found)))) == 2
