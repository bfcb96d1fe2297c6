"""The page in headless Chromium, against real clusters. SCREENSHOTS names a folder for pictures."""

import os
import shutil
import time

import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys

MARKUP = "<img src=x onerror=alert(1)>"


class Page:
    def __init__(self, browser):
        self.browser = browser

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(it => it.innerText)"
        return self.browser.execute_script(script, selector)

    def shows(self, selector, expected):
        """Waits for exactly these texts, or for one that holds this text."""
        for _ in range(300):
            found = self.texts(selector)
            if found == expected or (isinstance(expected, str) and expected in "".join(found)):
                return
            time.sleep(0.1)
        pytest.fail(f"{selector} shows {found}, not {expected}")

    def type(self, name, *keys):
        self.browser.find_element("name", name).send_keys(*keys)

    def picture(self, name):
        if folder := os.environ.get("SCREENSHOTS"):
            self.browser.save_screenshot(f"{folder}/{name}.png")


@pytest.fixture
def page():
    options = webdriver.ChromeOptions()
    # The browser is to reach nothing but loopback.
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    for flag in ("--headless", "--no-sandbox", "--window-size=1200,900", only_loopback):
        options.add_argument(flag)
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as browser:
        yield Page(browser)


def test_numbers_modes_and_failures(shardtop, page):
    shards = [shardtop.serve("shard", "--data", name) for name in "ab"]
    url = shardtop.serve("coordinator", "--shard", ",".join(shards))
    page.browser.get(url)
    page.shows("#notice", "There are no streams yet")
    page.picture("empty")

    # No shard sends X among its first thirteen.
    for shard, host in zip(shards, "ab", strict=True):
        keys = [f"{host}{at}" for at in range(13)] * 10 + ["X"] * 9 + [MARKUP] * 11
        table = "key,host\n" + "".join(f"{key},{host}\n" for key in keys)
        flags = ["--format", "csv", "-f", "key", "--label", "host", "--server", shard]
        shardtop.run("ingest", "-s", "s", *flags, text=table)
    page.type("k", "2", Keys.TAB)
    page.shows("#top td.key bdi", [MARKUP, "X"])
    page.shows("#top .count", ["22", "18"])
    page.shows(".summary", "Exact · total 300 · about 28 different keys")
    assert page.texts("img") == [] and len(page.texts("#top svg")) == 2

    page.browser.switch_to.active_element.send_keys(Keys.ARROW_RIGHT)
    page.shows(".missed", ["One round misses X, which has 18."])
    page.shows("#top td.key small", "not really in the top")
    page.picture("one-round")
    page.type("where", "host=b", Keys.ENTER)
    page.shows("#top .count", ["11", "10"])
    assert page.browser.current_url.endswith("?stream=s&where=host%3Db&k=2&mode=one-round")
    page.browser.refresh()
    page.shows("#top td.key bdi", [MARKUP, "b0"])
    assert not [it for it in page.browser.get_log("browser") if it["source"] != "network"]

    page.browser.get(f"{url}/?stream=s&where=rack=1")
    page.shows("#notice", 'no label "rack"; its labels are ["host"]')
    page.browser.get(f"{url}/?stream=s&where=host=c")
    page.shows("#top", "No events match")
    page.browser.get(f"{url}/?stream=s&k=1")
    shardtop.stop(shards[0])
    page.shows("#notice", f"These counts lack {shards[0]}")
    page.shows("#shards td span", ["down", "up"])
    page.shows(".summary", "Not exact")
    page.picture("shard-down")
    shardtop.stop(url)
    page.shows("#notice", "The server does not answer")
    page.picture("server-down")


def test_a_token_is_asked_for(shardtop, page):
    url = shardtop.serve("serve", "--read-token", "reader", "--write-token", "writer")
    shardtop.run("ingest", "-s", "s", "--server", url, "--token", "writer", text="a\na\n")
    page.browser.get(url)
    page.shows("#notice", "needs a token")
    page.picture("token")
    page.type("token", "reader", Keys.ENTER)
    page.shows("#top .count", ["2"])
    assert "reader" not in page.browser.current_url


def test_the_demo_in_light_and_on_a_dark_phone(shardtop, page):
    page.browser.get(shardtop.serve("demo") + "/?stream=searches&last=1h")
    page.shows("#trending tbody tr:first-child bdi", ["solar eclipse"])
    page.picture("demo")
    dark = {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}
    phone = {"width": 375, "height": 1300, "deviceScaleFactor": 1, "mobile": True}
    page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", dark)
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    assert page.browser.execute_script("return document.documentElement.scrollWidth") <= 375
    page.picture("phone")


def test_another_origin_cannot_write(shardtop, page):
    ours, other = (shardtop.serve("serve", "--data", name) for name in "ab")
    # The other server's JSON stands for any page, since it has no policy of its own.
    page.browser.get(f"{other}/v1/status")
    script = "fetch(arguments[0], {method: 'POST', body: 'a', mode: 'no-cors'}).then(arguments[1])"
    for url in (ours, other):
        page.browser.execute_async_script(script, f"{url}/v1/streams/s/events")
    assert shardtop.run("stream", "list", "--server", ours) == b""
    assert shardtop.run("top", "-s", "s", "--server", other) == b"1\ta\n"
