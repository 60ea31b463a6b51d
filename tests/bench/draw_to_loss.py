"""Draws the lines of `lazylora bench --to-loss --tune-adamw --curves --json`, with matplotlib.

Usage: pipelines/setup.sh bench; /usr/bin/python3 draw_to_loss.py SCORES TITLE PICTURE
"""

import json
import sys
from pathlib import Path

from matplotlib import pyplot

source, title, picture = sys.argv[1:]
scores = {line["recipe"]: line for line in map(json.loads, Path(source).read_text().splitlines())}
tuned = min((s for name, s in scores.items() if name.startswith("adamw")), key=lambda s: s["loss"])

figure, axes = pyplot.subplots(figsize=(7.5, 3.8), layout="constrained")
axes.axhline(scores["original"]["loss"], color="0.6", linestyle=":", label="the target")
for score, label, colour in [
    (scores["original"], "the original's recipe", "0.35"),
    (tuned, "AdamW at the best of five rates", "tab:orange"),
    (scores["default"], "lazylora's default", "tab:blue"),
]:
    hours, losses = zip(*((point["projected_hours"], point["loss"]) for point in score["curve"]))
    axes.plot(hours, losses, ".-", color=colour, label=f"{label}: {score['updates']} updates")
axes.set_xscale("function", functions=(lambda x: abs(x) ** 0.5, lambda x: x**2))
axes.set_xticks([0, 12, 24, 48, 72, 120, 240, 360, 480, 600])
axes.set_xlim(left=0)
axes.set_xlabel("hours, projected for Kimi K3 on a laptop with a USB disk (square-root scale)")
axes.set_ylabel("held-out loss")
axes.set_title(title)
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False)
figure.savefig(picture, dpi=110, metadata={"Software": None})
