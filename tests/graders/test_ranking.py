"""Ranking metrics, against trec_eval."""

from collections import defaultdict

import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

from truegate.stats.ranking import measure

DOCUMENTS = st.sampled_from("abcdefghij")
RECORDED = {"type": "recorded"}


def test_trecs_own_data_gives_trec_evals_figures(project, data):
    def table(name, item, value):
        found = defaultdict(dict)
        for words in map(str.split, (data / "trec" / name).read_text("utf-8").splitlines()):
            found[words[0]][words[item]] = float(words[value])
        return found

    runs, binary, levels = (
        table("results.test", 2, 4),
        table("qrels.test", 2, 3),
        table("qrels.rel_level", 2, 3),
    )
    cases = [
        {
            "id": query,
            "input": query,
            "output": runs[query],
            "expected": [it for it, gain in binary[query].items() if gain > 0],
            "levels": levels[query],
        }
        for query in binary
    ]
    settings = {
        "mrr": {"metric": "mrr"},
        "map": {"metric": "map"},
        "ndcg": {"metric": "ndcg", "k": 10},
        "precision": {"metric": "precision", "k": 10},
        "graded": {"metric": "ndcg", "k": 10, "field": "levels", "graded": True},
    }
    graders = [{"type": "retrieval", "name": name, **it} for name, it in settings.items()]
    project.suite(RECORDED, cases, graders=graders, gate={"metrics": {"mrr": {"min": 0.4}}})
    means = {
        name: round(it["mean"], 4) for name, it in project.run(code=0)["summary"]["graders"].items()
    }
    assert means == {
        "mrr": 0.4064,
        "map": 0.1785,
        "ndcg": 0.3016,
        "precision": 0.3,
        "graded": 0.2656,
    }


@given(
    st.lists(DOCUMENTS, unique=True, min_size=1),
    st.dictionaries(DOCUMENTS, st.integers(0, 3), min_size=1),
    st.integers(1, 12),
)
def test_each_measure_is_pytrec_evals(ranking, gains, k):
    names = {
        ("mrr", None): "recip_rank", ("map", None): "map", ("ndcg", None): "ndcg",
        ("recall", None): "set_recall", ("precision", None): "set_P", ("f1", None): "set_F",
        ("map", k): f"map_cut.{k}", ("ndcg", k): f"ndcg_cut.{k}", ("recall", k): f"recall.{k}", ("precision", k): f"P.{k}",
    }  # fmt: skip
    run = {"q": {item: float(-rank) for rank, item in enumerate(ranking)}}
    theirs = pytrec_eval.RelevanceEvaluator({"q": gains}, set(names.values())).evaluate(run)["q"]
    for (name, cut), their_name in names.items():
        assert measure(name, ranking, gains, cut) == pytest.approx(
            theirs[their_name.replace(".", "_")]
        )
    precision, recall = theirs[f"P_{k}"], theirs[f"recall_{k}"]
    assert measure("f1", ranking, gains, k) == pytest.approx(
        2 * precision * recall / (precision + recall or 1)
    )


def test_a_repeated_document_gains_nothing():
    assert measure("map", ["a", "a", "b"], {"a": 1, "b": 1}, None) == pytest.approx((1 + 2 / 3) / 2)


def test_a_metric_needs_a_threshold_a_budget_or_another_grader(project):
    cases = [{"input": "q", "output": [{"id": "x", "text": "No."}, {"id": "a"}], "expected": ["a"]}]
    mrr = {"type": "retrieval", "metric": "mrr"}
    project.suite(RECORDED, cases, graders=[mrr])
    assert "could not fail" in project.refusal("run", "suite.yaml")
    assert project.run("--set", "graders.0.min=0.5", code=0)["rows"][0]["scores"][0]["value"] == 0.5
    assert (
        "mrr is 0.5, under 0.6"
        in project.run("--set", "graders.0.min=0.6", code=1)["rows"][0]["scores"][0]["reason"]
    )
    project.suite(RECORDED, [cases[0] | {"expected": {"a": 2}}], graders=[mrr | {"min": 0.5}])
    assert "add `graded: true`" in project.refusal("run", "suite.yaml")
