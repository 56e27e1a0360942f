"""Finds a Chromium for the browser tests. Run as a script, it installs one if there is none."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

_NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)


def find(playwright):
    """The system's, or else the one that Playwright has downloaded."""
    return next(filter(None, map(shutil.which, (*_NAMES, playwright.chromium.executable_path))), None)


def install():
    if os.geteuid() == 0 and shutil.which("apt-get") and "ID=debian" in Path("/etc/os-release").read_text():
        subprocess.run(["apt-get", "update", "-qq"])
        packages = ["--no-install-recommends", "chromium", "fonts-liberation"]
        subprocess.run(["apt-get", "install", "-qq", *packages], env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"})
    else:
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"])


if __name__ == "__main__":
    with sync_playwright() as playwright:
        if not find(playwright):
            install()
        if not find(playwright):
            print("No Chromium could be installed. The browser tests will be skipped, or in CI fail.", file=sys.stderr)
