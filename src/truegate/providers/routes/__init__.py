"""Apps' routes, and what their frames mean. To add a dialect, subclass Reply and name it here."""

from truegate.providers.reply import Reply
from truegate.providers.routes.apps import AgUiReply, PlaygroundReply, VercelReply
from truegate.providers.wire.chat_completions import ChatCompletionsReply
from truegate.providers.wire.gemini import GeminiReply
from truegate.providers.wire.messages import MessagesReply
from truegate.providers.wire.responses import ResponsesReply

DIALECTS: dict[str, type[Reply]] = {
    "playground": PlaygroundReply,
    "openai": ChatCompletionsReply,
    "responses": ResponsesReply,
    "anthropic": MessagesReply,
    "gemini": GeminiReply,
    "vercel": VercelReply,
    "ag-ui": AgUiReply,
}
