"""Takes each sync of the product out of the record in turn, and says what a power cut then does.

    python3 tests/power/each_sync.py BUILD_DIR [JOB...] [--site PATTERN] [--every]

A sync is a line of C, found from the stack, or a path that a script syncs. It is tried in one job after another
until one needs it: at the cuts soon after a few of the places where it was, and then in a second start after a kill.
"""

import argparse
import functools
import re
import subprocess
import tempfile

from cut import fault_of, fault_of_second_start, start_after_kill, states
from jobs import JOBS, ROOT
from trial import Trial, files_of, kind_of

PLACES, CUTS_AFTER, SEEDS = 3, 3, 12
GO_BETWEENS = "folder_sync", "folder_settle"


@functools.cache
def lines_at(program, address):
    """Function and line of the call that returns to `address`, and of each call that it is inlined into."""
    words = ["addr2line", "--functions", "--inlines", "--exe", program, hex(int(address, 16) - 1)]
    found = subprocess.run(words, capture_output=True, text=True, check=True).stdout.splitlines()
    return [(function, re.sub(rf"^{ROOT}/(\./)?| \(.*", "", line)) for function, line in zip(found[::2], found[1::2])]


def site_of(event):
    program, *addresses = event.detail
    own = (line for address in addresses if "lazylora" in program.rpartition("/")[2] for line in lines_at(program, address))
    return next((line for function, line in own if function not in GO_BETWEENS), f"a script's sync of {kind_of(event.path)}")


def sites_in(events):
    return list(dict.fromkeys(site_of(event) for event in events if event.kind == "sync"))


def harm_in_one_start(trial, site, harmless, tries_every):
    points = [index for index, _ in trial.cuts()]
    own = [at for at, index in enumerate(points[:-1]) if site_of(trial.events[index]) == site]
    spread = own[:: 1 + len(own) // PLACES] + own[-1:]
    near = {later for at in spread for later in points[at + 1 : at + 1 + CUTS_AFTER]} | {points[-1]}
    if tries_every:
        near = set(points[own[0] :])
    seen = set(harmless)
    for seed in range(1 if tries_every else SEEDS):  # after the first, only what shows without starting the job again
        cuts = trial.cuts(lambda event: site_of(event) == site)
        for place, index, tree in states(trial, cuts, lambda index, _: index in near, seed, seen):
            if fault := trial.fault_at_any_time(files_of(tree)) if seed else fault_of(trial, index, tree):
                return f"{fault} ({place})"
    return None


def harms_after_kills(trial, wanted):
    """Each site is tried after the kills just before the last syncs of each kind of path."""
    last = {kind_of(event.path): index for index, event in enumerate(trial.events) if event.kind == "sync"}
    for index, disk in trial.cuts():
        if index not in last.values():
            continue
        done, _, events = start_after_kill(trial, disk)
        if done.returncode != 0:
            continue
        assert not fault_of_second_start(trial, index, disk, events), "it fails with every sync in place"
        for site in filter(wanted, sites_in(events)):
            rest = [event._replace(kind="nothing") if event.kind == "sync" and site_of(event) == site else event for event in events]
            fault = fault_of_second_start(trial, index, disk, rest)
            yield site, fault and f"{fault} (after a kill before the sync of {trial.events[index].path})"


def try_job(name, trial, harms, given):
    def is_open(site):
        return re.search(given.site, site) and not harms.get(site)

    def note(site, harm):
        harms[site] = harm
        if harm:
            print(f"needed: {site}: in {name}, {harm}", flush=True)

    harmless = set()  # they arise with every sync in place, so cut.py has tried them
    for _, index, tree in states(trial, trial.cuts(), lambda *_: True, 0, harmless):
        assert index < len(trial.events) or not fault_of(trial, index, tree), "it fails with every sync in place"
    for site in filter(is_open, sites_in(trial.events)):
        note(site, harm_in_one_start(trial, site, harmless, given.every))
    if given.site or not all(harms.values()):
        for site, harm in harms_after_kills(trial, is_open):
            note(site, harm)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build")
    parser.add_argument("jobs", nargs="*", help=" ".join(JOBS))
    parser.add_argument("--site", default="", help="try only the syncs whose place matches this regular expression")
    parser.add_argument("--every", action="store_true", help="try every later cut, and not only those near a few places")
    given, harms = parser.parse_args(), {}
    for name in given.jobs or JOBS:
        with tempfile.TemporaryDirectory() as work:
            try_job(name, Trial(given.build, JOBS[name], work, with_stacks=True), harms, given)
    for site in sorted(site for site, harm in harms.items() if not harm):
        print(f"no cut {'needs' if given.every else 'that was tried needs'}: {site}")


if __name__ == "__main__":
    main()
