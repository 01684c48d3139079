"""Two real browsers behind one small interface: input as a user gives it, and what comes of it.

Each keeps one tab open, and gathers in `faults` the page's errors and its requests to other places.
"""

import base64
import json
import re
import subprocess
import time

import pytest
import websocket

SIZE = {"width": 1280, "height": 720}
PATIENCE = 120  # seconds
_OWN_ADDRESS = re.compile(r"file:|data:|blob:|about:|http://127\.0\.0\.1:")


def wait_until(is_done):
    deadline = time.monotonic() + PATIENCE
    while not (result := is_done()):
        if time.monotonic() > deadline:
            pytest.fail("The browser did not get there in time.")
        time.sleep(0.02)
    return result


class Chromium:
    """Driven by Playwright."""

    def __init__(self, program, folder):
        from playwright.sync_api import sync_playwright

        self.playwright = sync_playwright().start()
        browser = self.playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu"], timeout=300_000
        )
        self.page, self.faults = browser.new_page(viewport=SIZE), []
        self.page.set_default_timeout(1000 * PATIENCE)
        self.page.on("console", lambda one: one.type == "error" and self.faults.append(one.text))
        self.page.on("pageerror", self.faults.append)
        self.page.on("request", lambda one: _OWN_ADDRESS.match(one.url) or self.faults.append(one))
        self.goto, self.evaluate = self.page.goto, self.page.evaluate
        self.screenshot, self.close = self.page.screenshot, self.playwright.stop
        mouse, keyboard = self.page.mouse, self.page.keyboard
        self.move, self.down, self.up = mouse.move, mouse.down, mouse.up
        self.key_down, self.key_up = keyboard.down, keyboard.up

    def wheel(self, distance):
        self.page.mouse.wheel(0, distance)

    def download(self, start):
        with self.page.expect_download() as started:
            start()
        return started.value.path()


class Firefox:
    """Driven over WebDriver BiDi, which it speaks without any driver program."""

    KEYS = {  # noqa: RUF012
        "Backspace": "\ue003",
        "Tab": "\ue004",
        "Enter": "\ue006",
        "Shift": "\ue008",
        "Control": "\ue009",
        "Escape": "\ue00c",
        "End": "\ue010",
        "ArrowLeft": "\ue012",
        "ArrowRight": "\ue014",
    }

    def __init__(self, program, folder):
        self.downloads, self.faults, self.sent = folder / "downloads", [], 0
        self.downloads.mkdir()
        settings = {
            "browser.download.folderList": 2,
            "browser.download.dir": str(self.downloads),
            "browser.download.alwaysOpenPanel": False,
        }
        lines = (f"user_pref({json.dumps(item)[1:-1]});\n" for item in settings.items())
        (folder / "user.js").write_text("".join(lines))
        log = folder / "log"
        options = ["--headless", "--no-remote", "--profile", folder, "--remote-debugging-port", "0"]
        with log.open("w") as output:
            self.process = subprocess.Popen([program, *options], stdout=output, stderr=output)
        address = wait_until(lambda: re.search(r"(ws://127\.0\.0\.1:\d+)\n", log.read_text()))[1]
        self.socket = websocket.create_connection(
            f"{address}/session", PATIENCE, suppress_origin=True, http_no_proxy=["127.0.0.1"]
        )
        self.call("session.new", capabilities={})
        self.tab = self.call("browsingContext.create", type="tab")["context"]
        events = ["log.entryAdded", "network.beforeRequestSent"]
        self.call("session.subscribe", events=events, contexts=[self.tab])
        self.call("browsingContext.setViewport", context=self.tab, viewport=SIZE)

    def close(self):
        self.socket.close()
        self.process.terminate()
        self.process.wait()

    def call(self, method, **params):
        self.sent += 1
        self.socket.send(json.dumps({"id": self.sent, "method": method, "params": params}))
        while (message := json.loads(self.socket.recv())).get("id") != self.sent:
            event = message["params"]
            address = event.get("request", {}).get("url", "about:")
            if event.get("level") == "error" or not _OWN_ADDRESS.match(address):
                self.faults.append(event)
        assert message["type"] == "success", message
        return message["result"]

    def goto(self, url):
        self.call("browsingContext.navigate", context=self.tab, url=url, wait="complete")

    def evaluate(self, expression):
        as_json = f"(async () => JSON.stringify((await ({expression})) ?? null))()"
        target = {"context": self.tab}
        answer = self.call("script.evaluate", expression=as_json, target=target, awaitPromise=True)
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def screenshot(self):
        picture = self.call("browsingContext.captureScreenshot", context=self.tab)
        return base64.b64decode(picture["data"])

    def act(self, device, **action):
        source = {"type": device, "id": device, "actions": [action]}
        self.call("input.performActions", context=self.tab, actions=[source])

    def move(self, x, y):
        self.pointer = {"x": round(x), "y": round(y)}
        self.act("pointer", type="pointerMove", **self.pointer)

    def down(self):
        self.act("pointer", type="pointerDown", button=0)

    def up(self):
        self.act("pointer", type="pointerUp", button=0)

    def wheel(self, distance):
        self.act("wheel", type="scroll", deltaX=0, deltaY=distance, **self.pointer)

    def key_down(self, key):
        self.act("key", type="keyDown", value=self.KEYS.get(key, key))

    def key_up(self, key):
        self.act("key", type="keyUp", value=self.KEYS.get(key, key))

    def download(self, start):
        def finished():
            new = set(self.downloads.iterdir()) - earlier
            whole = len(new) == 1 and all(one.suffix != ".part" for one in new)
            return whole and (path := new.pop()).stat().st_size and path

        earlier = set(self.downloads.iterdir())
        start()
        return wait_until(finished)
