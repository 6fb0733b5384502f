"""Two tabs of headless Chromium chat through http-server.

usage: chat_in_chromium.py URL PROTOCOL [SCREENSHOT]
where URL is the server's, and PROTOCOL is the one by which the page must arrive, such as h2.
"""

import base64
import fcntl
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

MARKUP = "<img src=x onerror=\"document.title='run'\"> & <b>bold</b> stay text"
ECHO = """new Promise((resolve, reject) => {
    const socket = new WebSocket(location.origin.replace("http", "ws") + "/ws");
    const text = "a goose and an é ".repeat(20000);
    let same;
    socket.onopen = () => socket.send(text);
    socket.onerror = reject;
    socket.onmessage = ({ data }) => { same = data === text; socket.close(4000); };
    socket.onclose = end => resolve([socket.extensions.split(";")[0], same, end.wasClean, end.code]);
})"""


class Browser:
    """Chromium, which takes DevTools commands on descriptor 3 and answers on 4."""

    def __init__(self, profile: str) -> None:
        (commands, self.commands), (self.answers, answers) = os.pipe(), os.pipe()
        ends = [fcntl.fcntl(end, fcntl.F_DUPFD, 10) for end in (commands, answers)]
        flags = [
            "--headless",
            "--remote-debugging-pipe",
            f"--user-data-dir={profile}",
            "--no-sandbox",
            "--disable-gpu",
            "--ignore-certificate-errors",
            "--disable-background-networking",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]
        launch = f'exec chromium "$@" 3<&{ends[0]} 4>&{ends[1]} 2>/dev/null'
        self.process = subprocess.Popen(["bash", "-c", launch, "bash", *flags], pass_fds=ends)
        for end in (commands, answers, *ends):
            os.close(end)
        self.numbers = itertools.count(1)
        self.unread = b""

    def call(self, method: str, tab: str | None = None, **params: object) -> Any:
        command = {"id": next(self.numbers), "method": method, "params": params}
        os.write(self.commands, json.dumps(command | ({"sessionId": tab} if tab else {})).encode() + b"\0")
        answer = self.wait_for("id", command["id"])
        assert "result" in answer, answer
        return answer["result"]

    def wait_for(self, key: str, value: object) -> Any:
        while True:
            while b"\0" not in self.unread:
                received = os.read(self.answers, 1 << 16)
                assert received, "Chromium has ended"
                self.unread += received
            text, _, self.unread = self.unread.partition(b"\0")
            if (message := json.loads(text)).get(key) == value:
                return message

    def evaluate(self, tab: str, expression: str) -> Any:
        outcome = self.call("Runtime.evaluate", tab, expression=expression, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in outcome, outcome
        return outcome["result"].get("value")

    def until(self, tab: str, condition: str) -> None:
        self.evaluate(tab, f"new Promise(met => setInterval(() => ({condition}) && met(), 20))")

    def join(self, url: str, name: str) -> str:
        target = self.call("Target.createTarget", url="about:blank", newWindow=True)
        tab: str = self.call("Target.attachToTarget", flatten=True, **target)["sessionId"]
        self.call("Emulation.setDeviceMetricsOverride", tab, width=760, height=480, deviceScaleFactor=1, mobile=False)
        self.call("Page.navigate", tab, url=url)
        self.until(tab, "document.querySelector('#status')?.textContent === 'Connected'")
        self.evaluate(tab, f"document.querySelector('#name').value = {json.dumps(name)}")
        return tab

    def say(self, tab: str, text: str) -> None:
        self.evaluate(tab, "document.querySelector('#text').focus()")
        self.call("Input.insertText", tab, text=text)
        self.call("Input.dispatchKeyEvent", tab, type="keyDown", key="Enter", text="\r", windowsVirtualKeyCode=13)


def check(browser: Browser, url: str, protocol: str, screenshot: str | None = None) -> None:
    tabs = {name: browser.join(f"{url}/chat", name) for name in ("Greylag", "Snow goose")}
    talk = [["Greylag", "Anyone flying south?"], ["Snow goose", "Après vous: at dawn"], ["Greylag", MARKUP]]
    for count, (name, text) in enumerate(talk, start=1):
        browser.say(tabs[name], text)
        for tab in tabs.values():
            browser.until(tab, f"document.querySelectorAll('#log p').length >= {count}")
    for tab in tabs.values():
        shown = "[...document.querySelectorAll('#log p')].map(p => [...p.childNodes].map(n => n.textContent))"
        assert browser.evaluate(tab, shown) == talk
        assert browser.evaluate(tab, "[document.images.length, document.title]") == [0, "Anser chat"]
        assert browser.evaluate(tab, "performance.getEntriesByType('navigation')[0].nextHopProtocol") == protocol
    assert browser.evaluate(tab, ECHO) == ["permessage-deflate", True, True, 4000]
    if screenshot:
        Path(screenshot).write_bytes(base64.b64decode(browser.call("Page.captureScreenshot", tab)["data"]))


def main() -> None:
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("the page did not get there in time"))
    signal.alarm(180)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        browser = Browser(profile)
        try:
            check(browser, *sys.argv[1:])
        finally:
            # Chromium ends when its commands do.
            os.close(browser.commands)
            browser.process.wait(60)


if __name__ == "__main__":
    main()
