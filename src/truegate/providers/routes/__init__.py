"""Apps' routes, and what their frames mean. To add a dialect, subclass Reply and name it here."""

from truegate.providers.reply import Reply
from truegate.providers.routes.apps import AgUiReply, PlaygroundReply, VercelReply
from truegate.providers.wire.anthropic import AnthropicReply
from truegate.providers.wire.openai import OpenAIReply

DIALECTS: dict[str, type[Reply]] = {
    "playground": PlaygroundReply,
    "openai": OpenAIReply,
    "anthropic": AnthropicReply,
    "vercel": VercelReply,
    "ag-ui": AgUiReply,
}
