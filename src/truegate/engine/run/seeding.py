"""Where a seeded failure enters a run: between the target's answer and the graders."""

import os

from truegate.analysis.seeding import corrupt
from truegate.core.interfaces import Answer, TrialContext
from truegate.core.records import Outcome

SEED_VARIABLE = "TRUEGATE_SEED_FAILURE"
EVERY_LANE = "*"

_OFF = {"", "0", "false", "no", "off"}
_ON = {"1", "true", "yes", "on", "all"}


def seed_in_environment() -> str | None:
    """A lane's name, EVERY_LANE, or None."""
    value = os.environ.get(SEED_VARIABLE, "").strip()
    return None if value.lower() in _OFF else EVERY_LANE if value.lower() in _ON else value


def seeded(answer: Answer) -> Answer:
    async def corrupted(trial: TrialContext) -> Outcome:
        return corrupt(await answer(trial))

    return corrupted
