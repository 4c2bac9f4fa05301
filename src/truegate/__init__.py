"""Truegate: run cases against an LLM app, an agent or a policy, and learn whether it may ship.

The names in `__all__` are the public API. Every sub-package is private. Names load on first use,
so that importing one does not pay for the rest.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from truegate.api import (
        regrade,
        regrade_async,
        resume,
        resume_async,
        run,
        run_async,
        run_matrix,
        run_matrix_async,
    )
    from truegate.core.calibration import Calibration
    from truegate.core.comparison import Comparison
    from truegate.core.errors import ConsentRequired, Quarantined, Refused, StoreLost, TruegateError
    from truegate.core.records import Case, Outcome, Row, Score, ToolCall, Usage
    from truegate.core.report import Report
    from truegate.core.variants import Variants
    from truegate.engine.report.calibrate import calibrate
    from truegate.engine.report.compare import compare
    from truegate.engine.report.load import load_report
    from truegate.engine.suite.loading import Suite
    from truegate.policy.deciding import Decision
    from truegate.policy.evaluating import evaluate_policy, evaluate_policy_async
    from truegate.policy.policy import Policy, load_policy
    from truegate.render.formats import save_comparison, save_matrix, save_report

__all__ = [
    "Calibration",
    "Case",
    "Comparison",
    "ConsentRequired",
    "Decision",
    "Outcome",
    "Policy",
    "Quarantined",
    "Refused",
    "Report",
    "Row",
    "Score",
    "StoreLost",
    "Suite",
    "ToolCall",
    "TruegateError",
    "Usage",
    "Variants",
    "calibrate",
    "compare",
    "evaluate_policy",
    "evaluate_policy_async",
    "load_policy",
    "load_report",
    "regrade",
    "regrade_async",
    "resume",
    "resume_async",
    "run",
    "run_async",
    "run_matrix",
    "run_matrix_async",
    "save_comparison",
    "save_matrix",
    "save_report",
]

_HOMES = {
    "api": (
        "regrade",
        "regrade_async",
        "resume",
        "resume_async",
        "run",
        "run_async",
        "run_matrix",
        "run_matrix_async",
    ),
    "core.calibration": ("Calibration",),
    "core.comparison": ("Comparison",),
    "core.errors": ("ConsentRequired", "Quarantined", "Refused", "StoreLost", "TruegateError"),
    "core.records": ("Case", "Outcome", "Row", "Score", "ToolCall", "Usage"),
    "core.report": ("Report",),
    "core.variants": ("Variants",),
    "engine.report.calibrate": ("calibrate",),
    "engine.report.compare": ("compare",),
    "engine.report.load": ("load_report",),
    "engine.suite.loading": ("Suite",),
    "policy.deciding": ("Decision",),
    "policy.evaluating": ("evaluate_policy", "evaluate_policy_async"),
    "policy.policy": ("Policy", "load_policy"),
    "render.formats": ("save_comparison", "save_matrix", "save_report"),
}

__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            value = globals()[name] = getattr(import_module(f"truegate.{home}"), name)
            return value
    raise AttributeError(f"module 'truegate' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
