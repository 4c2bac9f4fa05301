from html.parser import HTMLParser

import pytest

import truegate
from tests import results
from tests.server import completion
from truegate.render import page
from truegate.render.prose import marked_down
from truegate.render.transcript import transcript_of

MARKUP = (
    "\"'></title></style></script><script>document.title='ran'</script><img src=x>{{ 7*7 }}\x1b"
)


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found = []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.found.append((tag, dict(attrs)))


@pytest.mark.parametrize("kind", results.KINDS)
def test_markup_in_any_field_adds_no_tag_or_attribute(project, kind):
    def written(text):
        case = {"id": text, "category": text, "input": text, "tags": {text: text}}
        graders = [{"type": "label", "name": text}]
        report = results.run([case], name=text, graders=graders, gate={"critical": [text]})
        return results.save(kind, report, project.folder / "a.html", text)

    def shape(text):
        return [(tag, list(attributes)) for tag, attributes in Tags(text).found]

    text = written(MARKUP)
    assert shape(text) == shape(written("x"))
    assert "{{ 7*7 }}\\x1b" in text and "\x1b" not in text
    assert "default-src 'none'" in text and "unsafe-" not in text
    tags = [tag for tag, _ in Tags(text).found]
    assert (tags.count("style"), tags.count("script")) == (1, 1)
    for _, attributes in Tags(text).found:
        assert not {"src", "style"} & set(attributes) and attributes.get("href", "#")[0] == "#"


def test_a_page_holds_what_did_not_pass_first_and_counts_the_rest(project):
    report = results.run(["ok"] * 5 + ["no"] * page.MOST_ROWS + ["raise"])
    text = results.save("run", report, project.folder / "a.html", name="1005")
    statuses = [it["data-status"] for _, it in Tags(text).found if "data-status" in it]
    assert statuses == ["fail"] * (page.MOST_ROWS - 1) + ["indeterminate"]
    assert "Left out: 1 fail, 5 pass." in text
    assert text.partition("The cases of the 1 row left out")[2].split(">")[2] == "1004</div"
    assert (
        text.split("data-status")[1].count('<b>1005</b> <span class="mark caveat">regressed') == 1
    )


def test_long_texts_are_cut_before_short_ones(project):
    row = results.run(["x" * 50_000]).rows[0]
    told = transcript_of(row, 2000, repeated=False)
    passages = {it.title: it for it in (*told.exchange, *told.findings)}
    assert sum(len(it.text) for it in passages.values()) <= 2000
    assert len(passages["Answer"].text) + passages["Answer"].cut == 50_000
    assert (passages["Expected"].text, passages["Expected"].cut) == ("ok", 0)


def test_markdown_is_drawn_and_nothing_in_it_is_obeyed_or_hidden():
    text = f"# {MARKUP}\n\n[a](javascript:b) ![c](d) &#x202e; \u202e\n\n```x onload=y\n<b>\n```\n\n|a|\n|-:|\n|**b**|"
    html = marked_down(text)
    tags = {tag: list(attributes.items()) for tag, attributes in Tags(html).found}
    assert set(tags) <= {
        "p",
        "br",
        "pre",
        "code",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "strong",
    }
    assert all(not it or it == [("class", "strong")] for it in tags.values()) and "td" in tags
    assert "[a](javascript:b) ![c](d) &amp;#x202e; \\u202e" in html
    assert marked_down("2 * 3 is 6.") is None


def test_each_turn_of_a_conversation_has_its_own_calls(project, server):
    def reply(seen):
        call = {"id": "1", "type": "function", "function": {"name": seen.prompt, "arguments": "{}"}}
        return completion(f"did {seen.prompt}", tool_calls=[call])

    server.reply = reply
    project.suite(server.model(paid=False), [{"input": ["find", "book"], "expected": "x"}])
    told = transcript_of(truegate.run("suite.yaml").rows[0], 9000, repeated=False)
    assert [it.title for it in told.exchange] == [
        *("User", "Tool call 1: find", "Assistant"),
        *("User", "Tool call 2: book", "Answer"),
    ]


def test_in_a_browser_filters_work_and_a_script_stays_text(project, browser):
    cases = [{"id": f"c{n}", "category": "even" * (n % 2 == 0), "input": "ok"} for n in range(30)]
    cases += [
        {"id": "odd one", "category": MARKUP, "input": f"{MARKUP} c2"},
        {"id": "down", "input": "raise"},
    ]
    truegate.save_report(results.run(cases), path := project.folder / "a.html")
    tab, seen = browser.new_page(viewport={"width": 360, "height": 700}), []
    for event in ("console", "pageerror", "request"):
        tab.on(event, lambda it: seen.append(getattr(it, "url", it)))
    tab.goto(path.as_uri())
    shown = tab.locator(".row:visible > summary b").all_inner_texts
    assert tab.title() == "Blocked: suite"
    assert "<script>document.title='ran'</script>" in tab.locator(".assistant").first.inner_text()
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    assert shown() == ["odd one", "down", *(f"c{n}" for n in range(23))]
    tab.get_by_role("button", name="Next").press("Enter")
    assert shown() == [f"c{n}" for n in range(23, 30)]
    tab.fill("[name=text]", "C2")
    assert shown() == ["c2", "odd one", *(f"c2{n}" for n in range(10))]
    tab.fill("[name=text]", "")
    tab.select_option("[name=category]", label="even (15)")
    assert shown() == [f"c{n}" for n in range(0, 30, 2)]
    tab.select_option("[name=category]", label="(none) (16)")
    tab.select_option("[name=status]", "indeterminate")
    assert shown() == ["down"]
    tab.fill("[name=text]", "APP IS DOWN")
    assert shown() == ["down"]
    tab.fill("[name=text]", "absent")
    assert (shown(), tab.get_by_role("status").inner_text()) == ([], "No row matches.")
    assert seen == [path.as_uri()]
    plain = browser.new_page(java_script_enabled=False)
    plain.goto(path.as_uri())
    assert (plain.locator(".row:visible").count(), plain.locator("select:visible").count()) == (
        32,
        0,
    )
