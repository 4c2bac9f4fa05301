"""A stand-in for the promptfoo assertions that have no grader in Truegate.

While it stands, their rows are indeterminate and the gate blocks. Write the check here, or give
the cases another grader. Each case keeps its assertions in `case.source["promptfoo_assert"]`.
"""

import truegate


def check(case: truegate.Case, outcome: truegate.Outcome) -> truegate.Score:
    return truegate.Score("indeterminate", reason="this check is still to write, in unported.py")
