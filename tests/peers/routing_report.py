"""Opens the report of a routing study in Debian's Chromium, with markup wherever text can be.

    python tests/peers/routing_report.py BUILD_DIR
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

DEMO = Path(__file__).resolve().parents[2] / "pipelines/demo"
LAZYLORA = Path(sys.argv[1], "bin/lazylora").resolve()
MARKUP = "</script><script>alert(1)</script><img src=x onerror=alert(2)><!-- &amp; 灯塔在黄昏点亮 ]]>"
KINDS = [f"a long name that both have, {word}, and a long ending too" for word in ("one", "two")]
KINDS.append("<img src=x onerror=alert(3)>")


def lazylora(work, *arguments):
    return subprocess.run([LAZYLORA, *map(str, arguments)], cwd=work, check=True, capture_output=True, text=True).stdout


def lay_out(work):
    """Traces of three groups, before and after an adapter."""
    outputs = [json.loads(line)["output"] for line in (DEMO / "heldout.jsonl").read_text().splitlines()]
    rows = [{"text": MARKUP if at < 3 else text, "kind": KINDS[at % 3]} for at, text in enumerate(outputs)]
    (work / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    inputs = ("--model", DEMO / "model", "--data", "rows.jsonl", "--threads", 1)
    lazylora(work, "train", *inputs, "--steps", 2, "--lr", 0.01, "--batch-tokens", 256, "--run", "run")
    lazylora(work, "trace", *inputs, "--group-by", "kind", "--tag", MARKUP, "--out", "base")
    lazylora(work, "trace", *inputs, "--group-by", "kind", "--adapter", "run/adapter", "--out", "adapted")
    (work / "sets").write_text(lazylora(work, "analyze", "base", "--keep", "75,50,25"))
    (work / "losses").write_text(lazylora(work, "eval", *inputs, "--max-tokens", 500, "--without-experts", "sets", "--json"))


def open_report(browser, work, *arguments):
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    page.trouble = []
    for event in "pageerror", "dialog":
        page.on(event, lambda what: page.trouble.append(what))
    page.on("console", lambda message: message.type == "error" and page.trouble.append(message.text))
    page.goto(Path(lazylora(work, "report", *arguments).strip()).as_uri())
    return page


def table_of(work, *arguments):
    return [json.loads(line) for line in lazylora(work, "analyze", *arguments, "--json").splitlines()]


def chart(page, title):
    return page.locator(f'svg[aria-label^="{title}"]')


def check_passages(page, work):
    passages = page.locator(".passage")
    assert passages.count() == 3 and all(MARKUP in text for text in passages.all_text_contents())
    print("ok markup in the text is shown as text, in whole characters")
    name, spans = page.locator("#passages h3").first.text_content(), passages.first.locator("span")
    for layer in 1, 3:
        page.select_option("[aria-label=layer]", f"layer {layer}")
        routes = {}
        for line in table_of(work, f"base/{name}", "--table", "tokens", "--layer", layer):
            routes.setdefault((line["row"], line["position"]), {})[line["expert"]] = line["weight"]
        shown = spans.evaluate_all("all => all.map(one => [+one.dataset.expert, getComputedStyle(one).backgroundColor])")
        assert len(shown) > 100
        assert all(route[expert] > max(route.values()) - 1e-3 for (expert, _), route in zip(shown, routes.values()))
        assert len({expert for expert, _ in shown}) == len({colour for _, colour in shown}) == len(set(map(tuple, shown))) > 5
    print("ok each token has the colour of its heaviest expert at the chosen layer")
    expert = shown[5][0]
    spans.nth(5).click()
    assert spans.evaluate_all("all => all.map(one => 'expert' in one.dataset)") == [expert in route for route in routes.values()][: len(shown)]
    listed = page.locator("#passages figure").first.locator("td:first-child").all_text_contents()
    favourites = table_of(work, f"base/{name}", "--table", "expert_tokens", "--layer", 3)
    assert list(map(json.loads, listed)) == [row["text"] for row in favourites if row["expert"] == expert]
    print("ok a click marks an expert's tokens, and lists those that it takes most")


def check_charts(page, work):
    assert chart(page, "Divergence from").locator("polygon").count() == 3
    assert chart(page, "Experts of").count() == 3
    pairs = table_of(work, "base", "--table", "divergence")
    cells = chart(page, "Divergence between").locator(".cell").all_text_contents()
    assert set(map(float, cells)) == {float(f"{row['divergence']:.2g}") for row in pairs}
    assert chart(page, "Experts in common").first.locator(".cell").count() == 9
    for title in "Divergence between", "What the token alone":
        labels = set(chart(page, title).locator("text").all_text_contents())
        assert all(any(word in label for label in labels) for word in ("one", "two")), labels
    assert page.locator(".legend li", has_text="jac_t: the Jaccard").count() == 1
    print("ok groups are drawn side by side, under labels that differ, with numbers and a legend")


def check_losses(page, work):
    line, curve = json.loads((work / "losses").read_text()), chart(page, "Loss with fewer")
    for dot, kept in zip(curve.locator("circle").all(), [*line["without_experts"][::-1], line["base"]], strict=True):
        dot.hover(force=True)
        share, loss = (float(text.split(": ")[1]) for text in page.locator("#tooltip").inner_text().splitlines())
        assert share == 100 * kept.get("experts_kept", 1) and abs(loss / kept["loss"] - 1) < 1e-3
    print("ok the curve has eval's loss at each share of the experts")


def check_harmless(page):
    assert not page.trouble, page.trouble
    assert page.locator("img").count() == 0 and page.locator("script").count() == 2
    assert page.locator(".plot > svg").count() == page.locator(".plot").count() > 15
    page.set_viewport_size({"width": 360, "height": 740})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")


def main(work):
    lay_out(work)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        print(f"# Chromium {browser.version}")
        page = open_report(browser, work, "base", "--losses", "losses")
        check_passages(page, work)
        check_charts(page, work)
        check_losses(page, work)
        check_harmless(page)
        page = open_report(browser, work, "adapted", "base")
        titles = [plot.get_attribute("aria-label") for plot in chart(page, "How far routing moved").all()]
        assert len(titles) == 3 and all(" from base/" in title and " to adapted/" in title for title in titles), titles
        print("ok each text has its own shift, from the base to the adapter")
        check_harmless(page)
        print("ok no script ran but the page's, every chart is drawn, and a phone holds it")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
