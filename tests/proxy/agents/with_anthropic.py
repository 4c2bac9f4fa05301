from anthropic import Anthropic, beta_tool

client = Anthropic()


@beta_tool
def weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"


def answer(question):
    messages = [{"role": "user", "content": question}]
    runner = client.beta.messages.tool_runner(
        model="mock-1", max_tokens=100, tools=[weather], messages=messages, stream=True
    )
    return runner.until_done().content[0].text
