import fcntl
import json
import os
import shutil
import subprocess
from itertools import count

import pytest


class Browser:
    """One tab of headless Chromium, driven through its DevTools pipe."""

    def __init__(self, folder):
        (its_in, ours_out), (ours_in, its_out) = os.pipe(), os.pipe()
        its = [fcntl.fcntl(each, fcntl.F_DUPFD, 10) for each in (its_in, its_out)]  # clear of 3 and 4
        flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
        flags += ["--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        flags += [
            "--remote-debugging-pipe",
            f"--user-data-dir={folder}",
            *["--no-sandbox"] * (os.geteuid() == 0),
        ]
        command = ["bash", "-c", f'exec chromium "$@" 3<&{its[0]} 4>&{its[1]}', "-", *flags, "about:blank"]
        self.process = subprocess.Popen(command, pass_fds=its, stderr=subprocess.DEVNULL)
        for each in (its_in, its_out, *its):
            os.close(each)
        self.out, self.in_, self.pending = ours_out, ours_in, b""
        self.ids, self.session, self.events = count(1), {}, []
        target = self.send("Target.createTarget", url="about:blank")
        self.send("Browser.grantPermissions", permissions=["clipboardReadWrite", "clipboardSanitizedWrite"])
        self.session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log"):
            self.send(f"{domain}.enable")
        self.send("Emulation.setFocusEmulationEnabled", enabled=True)

    def send(self, method, **params):
        message = {"id": next(self.ids), "method": method, "params": params, **self.session}
        os.write(self.out, json.dumps(message).encode() + b"\0")
        return self.wait(lambda reply: reply.get("id") == message["id"])["result"]

    def wait(self, wanted):
        while True:
            while b"\0" not in self.pending:
                more = os.read(self.in_, 1 << 20)
                assert more, "chromium has ended"
                self.pending += more
            message, _, self.pending = self.pending.partition(b"\0")
            if wanted(reply := json.loads(message)):
                assert "error" not in reply, reply
                return reply
            self.events.append(reply)

    def open(self, path, width=1280, height=900):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
        self.send("Emulation.setDeviceMetricsOverride", **screen)
        self.send("Page.navigate", url=path.as_uri())
        self.js("new Promise(done => document.readyState == 'complete' ? done() : onload = () => done())")

    def js(self, code):
        reply = self.send(
            "Runtime.evaluate", expression=code, awaitPromise=True, returnByValue=True, userGesture=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def box(self, selector):
        return self.js(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")

    def click(self, selector):
        """With the mouse, so it misses what is covered."""
        self.js(f"document.querySelector({selector!r}).scrollIntoViewIfNeeded()")
        box = self.box(selector)
        where = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **where)

    def problems(self):
        """Script errors, and whatever the page's policy kept from loading."""
        return [it for it in self.events if it.get("method") in ("Runtime.exceptionThrown", "Log.entryAdded")]

    def close(self):
        os.close(self.out)  # which ends it
        self.process.wait(30)
        os.close(self.in_)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()
