"""The page in a real browser, where there is one."""

import json
import os
import re
import shutil
import subprocess
from html import escape

import numpy as np
import pytest

from tests.report.stories import Page, confused

BROWSER = shutil.which("chromium")
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
FLAGS += " --disable-component-update --disable-sync --dump-dom"
FLAGS += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
MEASURE = """<script>
onload = () => document.body.textContent = JSON.stringify([0, 1, 2].map(n => {
  const page = frames[n].document, all = names => [...page.querySelectorAll(names)];
  const whole = each => {
    const box = each.getBoundingClientRect(), around = each.closest("section").getBoundingClientRect();
    return box.width > 0 && box.right <= around.right && each.scrollWidth <= each.clientWidth + 1;
  };
  return {
    overflows: page.documentElement.scrollWidth > frames[n].innerWidth,
    cells: all(".matrix tbody td").filter(whole).length,
    confusions: all("td.mistaken").filter(whole).length,
    names: all(".matrix span, #matrix li").filter(whole).length,
  };
}))</script>"""


@pytest.mark.skipif(not BROWSER, reason="chromium is not installed")
def test_22_classes_are_shown_whole_on_a_phone_on_paper_and_on_a_desk(tmp_path):
    labels = np.array([f"fault{each:02}_condenser_valve_sticking" for each in range(22)])
    actual = labels.repeat(500)
    predicted = np.where(
        np.arange(len(actual)) % 2, actual, np.random.default_rng(0).choice(labels, len(actual))
    )
    screen = Page(confused(actual.tolist(), predicted=predicted.tolist())).html
    views = {390: screen, 703: screen.replace("@media print", "@media all"), 1100: screen}  # 703 is A4's
    frames = [f'<iframe width="{width}" srcdoc="{escape(html)}"></iframe>' for width, html in views.items()]
    (path := tmp_path / "frames.html").write_text(f'<meta charset="utf-8">{MEASURE}{"".join(frames)}')
    command = [BROWSER, *FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}", path.as_uri()]
    drawn = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    whole = {"overflows": False, "cells": 22 * 22, "confusions": 22, "names": 22}
    assert json.loads(re.search("<body>(.*)</body>", drawn)[1]) == [whole] * 3
