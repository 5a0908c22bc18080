"""Headless Chromium."""

import os
import shutil
import subprocess

FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
FLAGS += " --disable-component-update --disable-sync --dump-dom"


def dom_of(address, folder, width=1200):
    """The page once its scripts have run. The browser keeps its profile in `folder`."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert browser, "Install Chromium."
    command = [browser, *FLAGS.split(), f"--user-data-dir={folder / 'profile'}", f"--window-size={width},900"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    return subprocess.run([*command, address], capture_output=True, check=True, timeout=180).stdout.decode()
