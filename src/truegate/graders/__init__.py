"""How answers are checked. To add a grader, add its file and name it here."""

from truegate.graders.equals import Equals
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

AnyGrader = (
    Equals
    | Contains
    | Regex
    | Number
    | JsonSchema
    | Python
    | Label
    | Text
    | Similarity
    | Retrieval
    | Transport
    | Latency
    | Tools
    | ToolPlan
    | Judge
)
