from google import genai

client = genai.Client(http_options={"retry_options": {"attempts": 2, "initial_delay": 0.01}})


def weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"


def answer(question):
    chat = client.chats.create(model="mock-1", config={"tools": [weather]})
    return chat.send_message(question).text
