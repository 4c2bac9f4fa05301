"""What can be tested. To add a target, add its file and name it here."""

from truegate.targets.chat import Anthropic, Gemini, OpenAI
from truegate.targets.command import Command
from truegate.targets.http import Http
from truegate.targets.policy import PolicyTarget
from truegate.targets.python import Python
from truegate.targets.recorded import Recorded
from truegate.targets.sse import Sse

AnyTarget = Recorded | Python | Command | OpenAI | Anthropic | Gemini | Http | Sse | PolicyTarget
