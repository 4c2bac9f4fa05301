from agents import Agent, Runner, function_tool


@function_tool
def weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"


agent = Agent(name="Forecaster", model="mock-1", tools=[weather])


def answer(question):
    return Runner.run_sync(agent, question).final_output
