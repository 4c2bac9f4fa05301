"""A small retrieval app: BM25 over the handbook's sections, and an answer taken from the best."""

import math
import re
from collections import Counter
from pathlib import Path

from truegate import Outcome, Usage

# There is no model here. A cost is worked out as if one had read the context at this price.
DOLLARS_A_TOKEN = 1e-6
COMMON = re.compile("an?|and|are|at|be|by|can|do|does|for|how|i[nst]?|my|o[fn]|the|to|what|when")


def terms(text: str) -> list[str]:
    """Each word that is not common, cut to its stem."""
    words = re.findall(r"\w+", text.lower())
    return [word[:5].rstrip("s") for word in words if not COMMON.fullmatch(word)]


def sections() -> dict[str, str]:
    handbook = (Path(__file__).parent / "handbook.md").read_text("utf-8")
    parts = (part.split("\n", 1) for part in handbook.split("## ")[1:])
    return {name: " ".join(text.split()) for name, text in parts}


SECTIONS = sections()
COUNTS = {name: Counter(terms(text)) for name, text in SECTIONS.items()}
MEAN_LENGTH = sum(counts.total() for counts in COUNTS.values()) / len(COUNTS)


def bm25(question: str, name: str) -> float:
    counts, score = COUNTS[name], 0.0
    for term in dict.fromkeys(terms(question)):
        holding = sum(term in other for other in COUNTS.values())
        rarity = math.log(1 + (len(COUNTS) - holding + 0.5) / (holding + 0.5))
        damping = 1.2 * (0.25 + 0.75 * counts.total() / MEAN_LENGTH)
        score += rarity * counts[term] * 2.2 / (counts[term] + damping)
    return score


def answer(question: str, top: int = 3, order: str = "score") -> Outcome:
    """`order` is that of the `top` sections in the context: by `score`, or by `name`."""
    found = sorted(SECTIONS, key=lambda name: -bm25(question, name))[:top]
    reply = SECTIONS[found[0]]
    names = sorted(found) if order == "name" else found
    context = [{"id": name, "text": SECTIONS[name]} for name in names]
    usage = Usage(sum(len(terms(it["text"])) for it in context), len(terms(reply)))
    cost = (usage.input_tokens + usage.output_tokens) * DOLLARS_A_TOKEN
    return Outcome(reply, context=context, usage=usage, cost_usd=cost)
