"""Uses a report in headless Chromium, as its reader would.

The page is the one that decoder/tests/report/markup.rs leaves behind. Chromium is driven
through its DevTools pipe, which needs no package beside the browser.
"""

import contextlib
import fcntl
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
]
# What the recording program puts after the name of each place.
MARKUP = "<img src=x onerror=hit=1>"
PLACES = {
    "message": "#table .message",
    "field": "#table .fields",
    "t": "#table .thread",
    "target": "#table .place",
    "span": ".slowest h3",
    "histogram": ".timing h3",
    "counter": ".totals",
    "gauge": ".totals",
    "label": ".totals",
    "fatal": ".verdict h3",
}


class Tab:
    """The browser's one tab. It notes what the page complains of, and what it requests."""

    def __init__(self, commands: IO[bytes], replies: IO[bytes]) -> None:
        self.commands, self.replies = commands, replies
        self.unread = b""
        self.sent = 0
        self.session: dict[str, str] = {}
        self.complaints: list[Any] = []
        self.requests: list[str] = []
        self.is_loaded = False
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def receive(self) -> Any:
        while b"\0" not in self.unread:
            more = self.replies.read(1 << 16)
            if not more:
                sys.exit("Chromium has gone")
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        match message.get("method"):
            case "Log.entryAdded" | "Runtime.exceptionThrown" | "Runtime.consoleAPICalled":
                self.complaints.append(message["params"])
            case "Network.requestWillBeSent":
                self.requests.append(message["params"]["request"]["url"])
            case "Page.loadEventFired":
                self.is_loaded = True
        return message

    def call(self, method: str, **params: object) -> Any:
        self.sent += 1
        command = {"id": self.sent, "method": method, "params": params, **self.session}
        self.commands.write(json.dumps(command).encode() + b"\0")
        self.commands.flush()
        while (reply := self.receive()).get("id") != self.sent:
            pass
        if "error" in reply or "exceptionDetails" in reply["result"]:
            sys.exit(f"{method} failed: {reply}")
        return reply["result"]

    def load(self, method: str, **params: object) -> None:
        """Makes a call that loads a page, and waits for that."""
        self.is_loaded = False
        self.call(method, **params)
        while not self.is_loaded:
            self.receive()

    def open(self, url: str) -> None:
        self.load("Page.navigate", url=url)

    def evaluate(self, script: str) -> Any:
        options = {"returnByValue": True, "awaitPromise": True}
        return self.call("Runtime.evaluate", expression=script, **options)["result"].get("value")

    def texts(self, selector: str) -> list[str]:
        """The text of the matching elements that are on show."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        shown = f"{found}.filter(it => it.checkVisibility())"
        return list(self.evaluate(f"{shown}.map(it => it.textContent)"))

    def type_into(self, selector: str, keys: str) -> None:
        self.evaluate(f"document.querySelector('{selector}').focus()")
        self.press(keys)

    def press(self, keys: str) -> None:
        for key in keys:
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text=key)

    def search(self, words: str) -> list[str]:
        self.evaluate("query.focus(); query.select(); document.execCommand('delete')")
        self.press(words)
        return self.texts("#table .message")


@contextlib.contextmanager
def browser() -> Iterator[Tab]:
    chromium = shutil.which("chromium") or sys.exit("chromium is not on the PATH")
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
        tempfile.TemporaryFile("w+") as log,
    ):
        words = [chromium, *FLAGS, f"--user-data-dir={profile}"]
        words += ["--no-sandbox"] if os.geteuid() == 0 else []
        (its_in, our_out), (our_in, its_out) = os.pipe(), os.pipe()
        # It takes the pipes as descriptors 3 and 4, which ours may be already.
        ends = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 10) for end in (its_in, its_out)]
        moves = [(os.POSIX_SPAWN_DUP2, end, 3 + at) for at, end in enumerate(ends)]
        # Its own log is about the machine, such as a missing D-Bus: it is shown on failure only.
        moves.insert(0, (os.POSIX_SPAWN_DUP2, log.fileno(), 2))
        pid = os.posix_spawn(chromium, words, os.environ, file_actions=moves)
        for end in (its_in, its_out, *ends):
            os.close(end)
        try:
            with open(our_out, "wb") as commands, open(our_in, "rb", buffering=0) as replies:
                yield Tab(commands, replies)
        except SystemExit:
            log.seek(0)
            sys.stderr.write(log.read())
            raise
        finally:
            # It exits when its pipe closes.
            os.waitpid(pid, 0)


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        sys.exit(f"{what}: found {found!r}, wanted {wanted!r}")
    print(f"ok: {what}")


def check_search(tab: Tab) -> None:
    tab.evaluate("document.activeElement.blur()")
    everything = tab.texts("#table .message")
    tab.press("/")
    expect("/ goes to the search", tab.evaluate("document.activeElement.id"), "query")
    expect("a field is found", tab.search("id=17"), ["order 17 filled id=17"])
    expect("the count follows", tab.texts("#count"), [f"1 of {len(everything)} rows"])
    expect("a field matches exactly", tab.search("id=1"), ["order 1 filled id=1"])
    expect("a field's name too", [it[:4] for it in tab.search("order_id=17")], ["paid"])
    expect("a value is compared whole", tab.search("user=Al"), [])
    expect("and may be quoted", len(tab.search('user="Al Smith"')), 1)
    expect("a number is not found in a longer one", len(tab.search("order 7")), 1)
    tab.search("")
    time = tab.texts("#table .time")[0]
    expect("nor in a time", tab.search(time.split(".")[1]), [])
    expect("a time is found", tab.search(time)[:1], everything[:1])
    expect("words match in any case and order", len(tab.search("FILLED  Order")), 50)
    expect("a phrase keeps its order", tab.search('"filled order"'), [])
    expect("a phrase is found", len(tab.search('"order 4 filled"')), 1)
    expect("a search is no pattern", tab.search(".*"), [])
    expect("markup is searched as text", len(tab.search(f"message{MARKUP}")), 1)
    expect("an empty search shows all", tab.search(""), everything)
    tab.type_into("#level", "w")
    expect("a level narrows", set(tab.texts("#table .level")), {"WARN", "FATAL"})
    tab.type_into("#thread", "t")
    expect("a thread narrows", tab.texts("#table .level"), ["WARN"])


def check_span_ids(tab: Tab) -> None:
    tab.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
    tab.evaluate("document.querySelector('.in-flight td a').click()")
    found = tab.texts("#table .message")
    expect("an open span's id leads to its row", found, ["hung (never ended)"])
    card = "[...slowest.querySelectorAll('article')].find(it => /^parent/.test(it.textContent))"
    parent = tab.evaluate(f"{card}.querySelector('summary .id').textContent")
    found = [it.split()[0].strip(":") for it in tab.search(parent)]
    expect("a slow span's id finds it and its children", found, ["parent"] + ["child"] * 3)


def check_back(tab: Tab, page: Path) -> None:
    """A page that is loaded anew gets its controls back from the browser."""
    wanted = tab.search("id=17")
    tab.evaluate("addEventListener('unload', () => {})")
    tab.open("about:blank")
    tab.load("Runtime.evaluate", expression="history.back()")
    tab.evaluate("new Promise(done => setTimeout(done, 200))")
    shown = (tab.evaluate("location.href.split('#')[0]"), tab.evaluate("query.value"))
    expect("Back fills in the search", shown, (page.as_uri(), "id=17"))
    expect("and applies it", tab.texts("#table .message"), wanted)
    tab.search("")


def check_markup(tab: Tab) -> None:
    for place, selector in PLACES.items():
        is_text = any(place + MARKUP in text for text in tab.texts(selector))
        expect(f"markup stays text in {selector} ({place})", is_text, True)
    elements = "document.querySelectorAll('img, script, [onerror], [onclick]').length"
    expect("the page's own script is the only one", tab.evaluate(elements), 1)
    expect("no markup ran", tab.evaluate("typeof hit"), "undefined")


def check_looks(tab: Tab) -> None:
    backgrounds = set()
    for scheme, width in (("light", 1400), ("dark", 360)):
        media = [{"name": "prefers-color-scheme", "value": scheme}]
        tab.call("Emulation.setEmulatedMedia", features=media)
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        tab.call("Emulation.setDeviceMetricsOverride", **size)
        backgrounds.add(tab.evaluate("getComputedStyle(document.body).backgroundColor"))
        fits = tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
        expect(f"it fits {width} pixels", fits, True)
    expect("light and dark differ", len(backgrounds), 2)


def check_bars(tab: Tab) -> None:
    """On a narrow screen. The span `child` takes a tiny part of the time of `parent`."""
    tab.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
    box = "it.getBoundingClientRect()"
    narrow = f"[...document.querySelectorAll('.bar rect')].filter(it => {box}.width < 2)"
    strokes = f"{narrow}.map(it => getComputedStyle(it.nextSibling).strokeWidth)"
    expect("a short bar has two pixels", set(tab.evaluate(strokes)), {"2px"})
    durations = "[...document.querySelectorAll('.label b')].filter(it => it.checkVisibility())"
    fits = f"{box}.right <= it.closest('foreignObject').getBoundingClientRect().right"
    expect("no duration is cut", set(tab.evaluate(f"{durations}.map(it => {fits})")), {True})


def check_policy(tab: Tab) -> None:
    """It also shows that complaints are heard."""
    tab.evaluate("document.body.setAttribute('style', 'display: none')")
    expect("the policy refuses other style", tab.evaluate("document.body.checkVisibility()"), True)
    while not tab.complaints:
        tab.receive()
    expect("and says so", "Content Security Policy" in str(tab.complaints), True)


def main() -> None:
    page = Path(sys.argv[1]).resolve(strict=True)
    with browser() as tab:
        tab.open(page.as_uri())
        check_markup(tab)
        check_looks(tab)
        check_bars(tab)
        check_span_ids(tab)
        check_back(tab, page)
        check_search(tab)
        expect("the console is empty", tab.complaints, [])
        expect("nothing else is requested", set(tab.requests), {page.as_uri()})
        check_policy(tab)


if __name__ == "__main__":
    main()
