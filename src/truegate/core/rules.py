"""The version of the rules by which answers are graded and verdicts are reached.

Raise it with any change that could give a stored answer another score, or stored rows another
verdict. What was written under another version is checked by its digest and its counts, and keeps
its verdict, so no old rule stays in the code.
"""

RULES = 2
# Of whatever was stored without a version.
FIRST_RULES = 1
