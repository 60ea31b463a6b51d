"""Computes a routing study again in NumPy, from the files as docs/formats.md has them, and reads
the table of tokens with pandas. Without TRACES, it traces the demo's data.

    python tests/peers/routing_statistics.py BUILD_DIR [TRACES]
"""

import io
import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

DEMO = Path(__file__).resolve().parents[2] / "pipelines/demo"
RESAMPLES, TOP = 200, 5
AWKWARD = 'NA null =1+1 - "quoted", a\ttab\r\nand \x00 灯塔 <b>'


def lazylora(*arguments):
    command = [f"{sys.argv[1]}/bin/lazylora", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def trace_the_demo(work):
    """Groups of over 64 rows, of a few, and of too few to resample."""
    rows = [json.loads(line) for line in (DEMO / "train.jsonl").read_text().splitlines()]
    rows = [row | {"kind": "few" if at % 8 == 0 else "many"} for at, row in enumerate(rows[:80])]
    rows.insert(5, {"text": AWKWARD * 6, "kind": "odd"})
    (work / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    flags = ("--group-by", "kind", "--batch-tokens", 3000, "--threads", 1, "--out", work / "traces")
    lazylora("trace", "--model", DEMO / "model", "--data", work / "rows.jsonl", *flags)
    return work / "traces"


def units(state):
    """SplitMix64."""
    while True:
        state = z = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield ((z ^ z >> 31) >> 11) / 2**53


def shares_of(counts):
    return counts / counts.sum(-1, keepdims=True)


def jensen_shannon(p, q):
    with np.errstate(divide="ignore", invalid="ignore"):
        return sum(np.nansum(side * np.log2(2 * side / (p + q)), -1) for side in (p, q)) / 2


def middle(draws):
    return np.sort(draws[1:], 0)[[4, -5]]


class Group:
    def __init__(self, folder, part=None):
        manifest, values = json.loads((folder / "trace.json").read_text()), load_file(folder / "tokens.safetensors")
        lengths = manifest["sequence_lengths"]
        kept = values["trained"] == (part == "answer") if part else np.ones(sum(lengths), bool)
        self.name = f"{folder.name}:{part}" if part else folder.name
        self.spelled = {
            int(key): text.encode() if isinstance(text, str) else bytes(text)
            for key, text in manifest["spellings"].items()
        }
        self.ids, self.trained, self.loss = np.array(manifest["ids"])[kept], values["trained"][kept], values["loss"][kept]
        self.rows = np.repeat(range(len(lengths)), lengths)[kept]
        self.positions = np.concatenate([np.arange(length) for length in lengths])[kept]
        self.layers, self.picks, self.weights = [], [], []
        with open(folder / "trace.bin", "rb") as file:
            while len(header := np.fromfile(file, "<i4", 3)):
                layer, tokens, self.top_k = header
                self.layers.append(int(layer))
                for into, kind in (self.picks, "<i2"), (self.weights, "<f2"):
                    into.append(np.fromfile(file, kind, tokens * self.top_k).reshape(tokens, -1)[kept])
        self.chosen = np.zeros((len(self.layers), len(self.ids), manifest["experts"]), bool)
        np.put_along_axis(self.chosen, np.array(self.picks), True, 2)
        self.shares = shares_of(self.chosen.sum(1))
        self.resample()

    def resample(self):
        starts = np.unique(self.rows, return_index=True)[1]
        self.row_count = len(starts)
        starts = starts if len(starts) >= 8 else np.arange(len(self.ids))
        count = min(self.row_count, 64) if self.row_count >= 8 else 8
        parts = np.split(self.chosen, starts[np.arange(1, count) * len(starts) // count], 1)
        blocks = np.array([part.sum(1) for part in parts])
        random = units(0)
        draws = [list(range(count))] + [[int(next(random) * count) for _ in blocks] for _ in range(RESAMPLES)]
        self.drawn = np.array([shares_of(blocks[draw].sum(0)) for draw in draws])
        random, deck, half, halves = units(1), list(range(count)), count // 2, []
        for _ in range(RESAMPLES + 1):
            halves.append(jensen_shannon(*(shares_of(blocks[own].sum(0)) for own in (deck[:half], deck[half:]))))
            for at in range(half):
                other = at + int(next(random) * (count - at))
                deck[at], deck[other] = deck[other], deck[at]
        self.halves = np.array(halves)

    def text(self, token):
        return self.spelled[token].decode(errors="backslashreplace").replace("\0", "\\x00")

    def token_alone(self):
        """By pairs of occurrences."""
        ids, counts = np.unique(self.ids, return_counts=True)
        places = [np.flatnonzero(self.ids == token) for token in ids[counts > 1]]
        for layer, chosen in zip(self.layers, self.chosen.astype(np.float32)):
            same = []
            for own in places:
                common = chosen[own] @ chosen[own].T
                same.extend((common.sum(1, dtype=float) - self.top_k) / (len(own) - 1) / self.top_k)
            everyone = chosen[np.concatenate(places)].astype(float)
            anyone = ((everyone @ everyone.sum(0) - self.top_k) / (len(everyone) - 1) / self.top_k).mean()
            yield layer, np.mean(same), anyone, (np.mean(same) - anyone) / (1 - anyone)

    def together(self):
        for layer, chosen in zip(self.layers, self.chosen.astype(float)):
            with np.errstate(divide="ignore", invalid="ignore"):
                correlation, both = np.corrcoef(chosen.T), chosen.T @ chosen
            pairs = [(a, b) for b in range(len(both)) for a in range(b) if both[a, b] >= 5 and correlation[a, b] > 0]
            for a, b in sorted(pairs, key=lambda pair: -round(correlation[pair], 12))[:TOP]:
                yield layer, a, b, both[a, b], both[a, b] * len(chosen) / both[a, a] / both[b, b], correlation[a, b]

    def expert_tokens(self):
        everywhere = np.bincount(self.ids)
        for layer, chosen in zip(self.layers, self.chosen):
            for expert, own in enumerate(chosen.T):
                counts = np.bincount(self.ids[own], minlength=1)
                for token in np.argsort(-counts, kind="stable")[: min(TOP, np.count_nonzero(counts))]:
                    yield self.name, layer, expert, token, self.text(token), counts[token], counts[token] / everywhere[token]


def divergences(groups, over):
    """`over` takes [draws, layers] to one column of draws."""
    for a, b in itertools.combinations_with_replacement(groups, 2):
        draws = over(a.halves if a is b else jensen_shannon(a.drawn, b.drawn))
        low, high = middle(draws) if a is b else (middle(draws) - draws[1:].mean() + draws[0]).clip(0, 1)
        limit = max(middle(over(group.halves))[1] for group in (a, b))
        yield a.name, b.name, draws[0], low, high, limit, "outside" if draws[0] > limit + 1e-12 else "inside"


def expected_tables(groups):
    alone = {group: list(group.token_alone()) for group in groups}
    rest = {group: np.mean([other.shares for other in groups if other is not group], 0) for group in groups}
    tables = {
        "divergence": divergences(groups, lambda draws: draws.mean(1)),
        "divergence_layers": [
            (layer, *row)
            for at, layer in enumerate(groups[0].layers)
            for row in divergences(groups, lambda draws, at=at: draws[:, at])
        ],
        "token_alone": [row for group in groups for row in alone[group]],
        "together": [row for group in groups for row in group.together()],
        "expert_tokens": [row for group in groups for row in group.expert_tokens()],
        "groups": [],
        "particular": [],
    }
    for group in groups:
        halves, trained = group.halves.mean(1), group.trained > 0
        loss = group.loss[trained].mean(dtype=float) if trained.any() else np.nan
        tables["groups"].append((group.name, group.row_count, len(group.ids), trained.sum(), loss,
            np.mean([row[-1] for row in alone[group]]), halves[0], *middle(halves),
            jensen_shannon(group.shares, rest[group]).mean()))  # fmt: skip
        lead = group.shares - rest[group]
        for at in zip(*np.unravel_index(np.argsort(-lead, None, kind="stable")[:TOP], lead.shape)):
            shares = (group.top_k * side[at] for side in (group.shares, rest[group]))
            tables["particular"].append((group.name, group.layers[at[0]], at[1], *shares))
    return tables


def table_of(traces, name, *flags):
    lines = lazylora("analyze", traces, "--table", name, "--json", *flags).splitlines()
    return pd.DataFrame(map(json.loads, lines)).drop(columns=["trace", "tag"], errors="ignore")


def check_tables(traces, groups, *flags):
    for name, rows in expected_tables(groups).items():
        theirs, ours, worst = pd.DataFrame(rows), table_of(traces, name, *flags), 0
        assert len(ours) == len(theirs) > 0, name
        for column, key in zip(theirs, ours):
            if not pd.api.types.is_numeric_dtype(theirs[column]):
                assert list(ours[key]) == list(theirs[column]), (name, key)
                continue
            np.testing.assert_allclose(ours[key].astype(float), theirs[column], 1e-9, 1e-12, err_msg=f"{name}.{key}")
            worst = max(worst, (ours[key] - theirs[column]).abs().max())
        print(f"ok {' '.join([name, *flags])}: {len(ours)} rows, off by at most {worst:.0e}", flush=True)


def check_contexts(traces, groups):
    """Each is a stretch of the text, around the occurrence with the most weight."""
    checked = 0
    for group in groups:
        table = table_of(traces / group.name, "expert_tokens", "--layer", group.layers[-1])
        for row in table.itertuples():
            weights = np.where(group.picks[-1] == row.expert, group.weights[-1], -1).max(1)
            at = np.where(group.ids == row.id, weights, -1).argmax()
            near = [place for place in range(at - 8, at + 5) if 0 <= place < len(group.ids) and group.rows[place] == group.rows[at]]
            pieces = [group.spelled[group.ids[place]] for place in near]
            if all(piece.isascii() and b"\0" not in piece for piece in pieces):
                pieces[near.index(at)] = f"⟦{row.text}⟧".encode()
                assert row.context == b"".join(pieces).decode(), row
                checked += 1
            assert "⟦" in row.context
    assert checked
    print(f"ok {checked} contexts")


def check_tokens(traces, groups):
    listing = ("analyze", traces, "--table", "tokens", "--layer", groups[0].layers[-1])
    exact = pd.read_json(io.BytesIO(lazylora(*listing, "--json")), lines=True)
    sheet = pd.read_csv(io.BytesIO(lazylora(*listing, "--csv")), keep_default_na=False, na_values=[""])
    theirs = pd.concat(
        pd.DataFrame({"group": group.name, "row": group.rows, "position": group.positions, "id": group.ids,
            "text": map(group.text, group.ids), "trained": group.trained > 0, "loss": group.loss.astype(float),
            "layer": group.layers[-1], "expert": list(group.picks[-1]), "weight": list(group.weights[-1])})
        for group in groups
    ).explode(["expert", "weight"], ignore_index=True).astype({"expert": int, "weight": np.float16})  # fmt: skip
    pd.testing.assert_frame_equal(exact.astype({"weight": np.float16}), theirs, rtol=1e-6)
    theirs.loc[theirs.text.str.match("[ \n]*[-=+@\t\r]"), "text"] = "'" + theirs.text
    pd.testing.assert_frame_equal(sheet.astype({"weight": np.float16}), theirs, rtol=1e-6)
    print(f"ok pandas {pd.__version__} reads {len(theirs)} lines of tokens, as JSON Lines and as CSV")


def check_least_used(traces, groups):
    ours = [line.split("=")[1] for line in lazylora("analyze", traces, "--keep", "75,50").decode().splitlines()]
    order = np.argsort(-sum(group.shares for group in groups), 1, kind="stable")
    for line, share in zip(ours, (0.75, 0.5), strict=True):
        dropped = np.sort(order[:, round(share * order.shape[1]) :])
        assert line == "+".join(f"{layer}:{','.join(map(str, own))}" for layer, own in zip(groups[0].layers, dropped))
    print("ok the least used experts")


def main(work, traces=None):
    traces = Path(traces or trace_the_demo(work))
    folders = sorted(path.parent for path in traces.glob("*/trace.bin"))
    groups = [Group(folder) for folder in folders]
    check_tables(traces, groups)
    check_contexts(traces, groups)
    check_tokens(traces, groups)
    check_least_used(traces, groups)
    chats = [(group.trained == 0).sum() > group.row_count for group in groups]
    if any(chats):
        parts = [Group(folder, part) for folder, is_chat in zip(folders, chats) for part in (("prompt", "answer") if is_chat else (None,))]
        check_tables(traces, parts, "--part", "each")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), *sys.argv[2:])
