"""What the console's tests share: a watched page, an agent's run, and a person's moves."""

from urllib.parse import quote, urlsplit

from playwright.sync_api import expect


class Visit:
    """A page, and all that went wrong on it: errors, breaches of its policy, and requests to other hosts."""

    def __init__(self, context, failing_requests):
        self.page = context.new_page()
        self.problems = []
        self._failing_requests = failing_requests
        self.page.on("console", self._hear)
        self.page.on("pageerror", lambda error: self.problems.append(error.stack))
        self.page.on("request", self._watch)

    def _hear(self, message):
        expected = self._failing_requests and message.text.startswith("Failed to load resource")
        if message.type in ("error", "warning") and not expected:
            self.problems.append(f"{message.text} at {message.location['url']}")

    def _watch(self, request):
        if urlsplit(request.url).hostname != "127.0.0.1":
            self.problems.append(f"it asked for {request.url}")


class Run:
    """A run of the scope `shop`, as its agents tell of it."""

    def __init__(self, server, name):
        self.server = server
        self.name = name
        self.url = f"{server.url}/#/runs/shop/{quote(name, safe='')}"

    def effect_url(self, effect):
        return f"{self.url.replace('/#/runs/', '/#/approvals/')}/{quote(effect, safe='')}"

    def claim_url(self, claim):
        return f"{self.url.replace('/#/runs/', '/#/challenges/')}/to_clerk/{quote(claim, safe='')}"

    def send(self, **fields):
        return self.server.send({"scope": "shop", "run": self.name, "agent": "buyer"} | fields)

    def report(self, state, value):
        self.send(state=state, value=value)

    def claim(self, effect, status, name="payment", **fields):
        """Gives the gate's answer."""
        records = self.send(type="effect", effect=effect, name=name, status=status, **fields)
        return next(record for record in records if record["kind"] == "gate")

    def lose_receipt(self, effect):
        for status in ("planned", "sent", "unknown"):
            assert self.claim(effect, status, intent={"amount": 60})["allowed"]

    def standing(self):
        return self.server.standing("shop", self.name)

    def records(self, kind):
        return self.server.records("shop", self.name, kind)


def card(page, title):
    return page.get_by_role("region", name=title)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def row(within, name):
    return within.get_by_role("row").filter(has=within.page.get_by_role("rowheader", name=name))


def press(page, name, confirm=None):
    button(page, name).click()
    if confirm:
        button(page.get_by_role("dialog"), confirm).click()


def expect_answer(page, text):
    expect(page.get_by_role("status")).to_contain_text(text)
