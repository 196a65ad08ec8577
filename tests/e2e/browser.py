"""Debian's chromium, driven as a user would, and the bridge of `sandpool console`."""

import contextlib
import ctypes
import errno
import os
import socket
import struct
import subprocess

from harness import PATIENCE, background, wait_for
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By

FLAGS = [
    "--headless",
    "--no-sandbox",  # the tests run as root
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1280,900",
]
SCMP_ACT_ALLOW, SCMP_ACT_ERRNO, SCMP_CMP_EQ = 0x7FFF0000, 0x50000, 4
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p


def deny_netlink():
    """Chromium drops its requests, even to loopback, when it hears that another test has changed an interface."""
    rules = ctypes.c_void_p(seccomp.seccomp_init(SCMP_ACT_ALLOW))
    is_netlink = struct.pack("IIQQ", 0, SCMP_CMP_EQ, socket.AF_NETLINK, 0)
    call = seccomp.seccomp_syscall_resolve_name(b"socket")
    assert seccomp.seccomp_rule_add_array(rules, SCMP_ACT_ERRNO | errno.EAFNOSUPPORT, call, 1, is_netlink) == 0
    assert seccomp.seccomp_load(rules) == 0


class Browser(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = "/usr/bin/chromium"
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in FLAGS:
            options.add_argument(flag)
        # With the driver named, Selenium does not go looking for one to download.
        service = webdriver.ChromeService("/usr/bin/chromedriver", popen_kw={"preexec_fn": deny_netlink})
        super().__init__(options, service)
        self.set_script_timeout(PATIENCE)

    def all(self, selector):
        return self.find_elements(By.CSS_SELECTOR, selector)

    def find(self, selector, text=""):
        """Waits for a visible element that holds the text."""
        script = """return [...document.querySelectorAll(arguments[0])].find(
            (each) => each.checkVisibility() && each.textContent.includes(arguments[1]))"""
        try:
            return wait_for(lambda: self.execute_script(script, selector, text), f"{selector} with {text!r}")
        except AssertionError as error:
            raise AssertionError(f"{error}, on a page that says:\n{self.text()}\n{self.get_log('browser')}") from None

    def text(self):
        return self.execute_script("return document.body.innerText")

    def press(self, label, selector="a, button", confirm=False):
        def click():
            with contextlib.suppress(StaleElementReferenceException):
                self.find(selector, label).click()
                return True

        wait_for(click, f"a click on {label}")
        if confirm:
            self.switch_to.alert.accept()

    def type(self, *keys):
        """Into whatever has the focus."""
        self.switch_to.active_element.send_keys(*keys)

    def tab_to(self, label):
        """By a control's name as a screen reader would say it."""
        for _ in range(60):
            if self.switch_to.active_element.accessible_name == label:
                return
            webdriver.ActionChains(self).send_keys(webdriver.Keys.TAB).perform()
        raise AssertionError(f"the Tab key does not reach {label!r}")

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def complaints(self):
        """Uncaught errors and breaches of the content policy, since the last call."""
        log = self.get_log("browser")
        return [each["message"] for each in log if each["level"] == "SEVERE" and each["source"] != "network"]


@contextlib.contextmanager
def bridged(program, **env):
    """Gives the address that `sandpool console` prints."""
    options = {"env": {"PATH": os.environ["PATH"]} | env, "cwd": "/", "text": True}
    with background([program, "console"], stdout=subprocess.PIPE, **options) as process:
        address = process.stdout.readline().strip()
        assert address, "sandpool console ended as it started"
        yield address
    assert process.returncode == 0
