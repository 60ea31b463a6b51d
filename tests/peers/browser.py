"""Opens a run's report in Debian's Chromium, on a desktop and on a phone.

browser.py BUILD_DIR [FOLDER_FOR_PICTURES]
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

DEMO = Path("pipelines/demo").resolve()
LAZYLORA = Path(sys.argv[1], "bin/lazylora").resolve()
HOSTILE = "<img src=x onerror=alert(1)> a_very_long_name_with_no_place_to_break_it_on_a_narrow_phone"
STICKING_OUT = """[...document.querySelectorAll("h1, h2, h3, p, li, dd, figure, svg, button")]
    .filter((node) => node.getBoundingClientRect().right > document.documentElement.clientWidth).length"""
results = []


def judge(what, holds):
    print(f"{'ok' if holds else 'not ok'} {what}", flush=True)
    results.append(holds)


def lazylora(folder, *arguments, check=True):
    return subprocess.run([LAZYLORA, *map(str, arguments)], cwd=folder, check=check, capture_output=True, text=True).stdout


def lay_out(folder):
    """A run that learns its few rows by heart, so that its best step is not its last."""
    for name, source, rows in ("task", "heldout", slice(4)), ("other", "heldout", slice(4, 8)), ("rows", "train", slice(4)):
        lines = (DEMO / f"{source}.jsonl").read_text().splitlines(keepends=True)
        (folder / f"{name}.jsonl").write_text("".join(lines[rows]))
    criteria = [
        {"name": "the task", "data": "task.jsonl", "metric": "loss", "rises_at_most": "500%"},
        {"name": HOSTILE, "data": "other.jsonl", "metric": "loss", "falls_by": "99%", "secondary": True},
    ]
    (folder / "protocol.json").write_text(json.dumps({"criteria": criteria}))
    train = ["train", "--model", DEMO / "model", "--data", "rows.jsonl", "--threads", 1, "--lr", 0.03]
    lazylora(folder, *train, "--eval-data", "task.jsonl", "other.jsonl", "--eval-every", 1, "--steps", 12, "--protocol", "protocol.json", "--run", "run")
    return train


def protocol_text(page, folder):
    page.goto(Path(lazylora(folder, "report", "run").strip()).as_uri())
    return page.locator(".protocol").inner_text()


def check_page(browser, folder, device, **screen):
    page = browser.new_page(**screen)
    trouble = []
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.goto((folder / "run/report.html").as_uri())
    best = json.loads((folder / "run/best/best.json").read_text())["step"]
    shown = page.locator("dt:text-is('best step') + dd").inner_text()
    judge(f"{device}: the best step, {best} of 12, is given and ringed", 0 < best < 12 and shown.startswith(f"{best}, ") and page.locator(".ring").count() == 1)
    marks = page.locator(".protocol strong").all_inner_texts()
    judge(f"{device}: the verdict and each criterion", marks == ["PASS", "PASS", "MISS"] and HOSTILE in page.locator(".protocol").inner_text())
    plots = page.locator(".plot").count()
    judge(f"{device}: {plots} charts are drawn, with no error", plots >= 7 and page.locator(".plot > svg").count() == plots and not trouble)
    width = screen["viewport"]["width"]
    judge(f"{device}: nothing is wider than {width} pixels", page.evaluate(STICKING_OUT) == 0 and page.evaluate("document.documentElement.scrollWidth") <= width)
    if len(sys.argv) > 2:
        page.screenshot(path=f"{sys.argv[2]}/{device}.png", full_page=True)


def check_watch(browser, folder, train):
    command = [LAZYLORA, *map(str, train), "--steps", "100000", "--run", "live"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as run:
        try:
            next(line for line in run.stderr if line.startswith("step 1/"))
            with subprocess.Popen([LAZYLORA, "report", "live", "--watch", "--interval", "0.3"], cwd=folder, stdout=subprocess.PIPE, text=True) as watch:
                try:
                    page = browser.new_page()
                    page.goto(Path(watch.stdout.readline().strip()).as_uri())
                    was_live = "live, as of" in page.locator("#subject").inner_text()
                finally:
                    lazylora(folder, "stop", "live")
                    run.communicate()
                steps = len((folder / "live/metrics.jsonl").read_text().splitlines())
                shown = page.locator("dt:text-is('steps (stopped)') + dd").inner_text()
                judge("a watched page follows its run to the end", was_live and shown == f"{steps} of 100000")
        finally:
            run.terminate()


def main(folder):
    train = lay_out(folder)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        print(f"# Chromium {browser.version}")
        page = browser.new_page()
        judge("a protocol that has not been judged says so", "not judged yet" in protocol_text(page, folder))
        lazylora(folder, "eval", "--model", DEMO / "model", "--run", "run", "--protocol", "protocol.json", "--threads", 1)
        lazylora(folder, "report", "run")
        check_page(browser, folder, "desktop", viewport={"width": 1280, "height": 800})
        check_page(browser, folder, "phone", viewport={"width": 360, "height": 740}, is_mobile=True, has_touch=True, color_scheme="dark")
        was_current = "trained on since" not in protocol_text(page, folder)
        lazylora(folder, "resume", "run", "--steps", 13)
        judge("a verdict from before an extension says so", was_current and "trained on since" in protocol_text(page, folder))
        check_watch(browser, folder, train)
    return all(results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/var/tmp") as temporary:
        sys.exit(not main(Path(temporary)))
