"""What a user does in a tab."""


def press(tab, name):
    tab.locator("main").locator("button, a, summary").filter(
        has_text=name, visible=True
    ).first.click()


def go(tab, section):
    tab.get_by_role("navigation").get_by_role("link", name=section).click()


class SlowLink:
    """Holds a tab's requests to some addresses until they are let through."""

    def __init__(self, tab, pattern):
        self.held, self._tab, self._pattern = [], tab, pattern
        tab.route(pattern, lambda route: self.held.append(route))

    def next(self):
        while not self.held:
            self._tab.wait_for_timeout(20)
        return self.held.pop(0)

    def close(self):
        self._tab.unroute(self._pattern)
