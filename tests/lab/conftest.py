import pytest

from tests.lab.serving import TOKEN, Lab, Provider
from tests.server import Server


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One lab for a module's tests, with its `provider` and that one's `server`."""
    server = Server()
    lab = Lab(tmp_path_factory.mktemp("lab"), server.url)
    lab.server, lab.provider = server, Provider(server)
    lab.environment |= dict.fromkeys(["TRUEGATE_STORE", "TRUEGATE_KEY", "TRUEGATE_WEBHOOK_URL"])
    try:
        yield lab.start()
    finally:
        lab.kill()
        server.close()


@pytest.fixture
def open_tab(browser):
    """Opens a lab's page, signed in. No tab may raise an error, break the security policy or ask
    another server."""
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    context, problems = browser.new_context(), []

    def opened(lab, path="/", token=TOKEN):
        tab = context.new_page()
        tab.on("pageerror", problems.append)
        tab.on("console", lambda it: "Failed to load" in it.text or problems.append(it.text))
        tab.on("request", lambda it: it.url.startswith(lab.url) or problems.append(it.url))
        tab.on("dialog", lambda it: it.accept())
        tab.goto(
            f"{lab.url}{path}{'&' if '?' in path else '?'}token={token}"
            if token
            else lab.url + path
        )
        return tab

    yield opened
    context.close()
    assert problems == []
