from pydantic_ai import Agent

agent = Agent("openai:mock-1")


@agent.tool_plain
def weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"


async def answer(question):
    return (await agent.run(question)).output
