"""How answers are checked. To add a grader, add its file and import it here."""

# ruff: noqa: F401
from typing import TYPE_CHECKING, Union

from truegate.core.interfaces import Grader
from truegate.graders.choice import Choice
from truegate.graders.equals import Equals
from truegate.graders.faithfulness import Faithfulness
from truegate.graders.json_schema import JsonSchema
from truegate.graders.judge import Judge
from truegate.graders.label import Label
from truegate.graders.latency import Latency
from truegate.graders.number import Number
from truegate.graders.python import Python
from truegate.graders.retrieval import Retrieval
from truegate.graders.searching import Contains, Regex
from truegate.graders.similarity import Similarity
from truegate.graders.text import Text
from truegate.graders.tool_plan import ToolPlan
from truegate.graders.tools import Tools
from truegate.graders.transport import Transport

if TYPE_CHECKING:
    AnyGrader = Grader
else:
    _classes = [it for it in globals().values() if isinstance(it, type) and it is not Grader]
    AnyGrader = Union[*(it for it in _classes if issubclass(it, Grader))]
