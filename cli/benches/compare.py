#!/usr/bin/env python3
"""Runs lanfirst, libtorrent and curl in turn on a LAN of network namespaces, and prints medians and ratios.

It needs Linux, root, iproute2, nftables, nginx, curl, `pip install libtorrent`, and 3 GiB free in the store. It runs
target/release/lanfirst, or $LANFIRST, and $LANFIRST_RELEASED beside it if that is set. The first row also has rqbit if
that is installed. The rows with package managers need uv and 12 GiB. Every copy is compared with its original. Each run
goes to stderr, and the medians to stdout. The exit status is 1 if a target is missed.
"""

import argparse
import os
import sys
from pathlib import Path

import chart
import installs
import neighbours
import objects
import office
from rig import LANFIRST, Options, Outcome, rig_for

ROWS = {row.__name__: row for row in neighbours.ROWS + office.ROWS + objects.ROWS + installs.ROWS}
CHARTED = ["large", "small", "many"]


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse() -> argparse.Namespace:
    rows = "rows:\n" + "\n".join(f"  {name:12}{row.__doc__}" for name, row in ROWS.items())
    parser = argparse.ArgumentParser(description=__doc__, epilog=rows, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", default=list(ROWS), metavar="ROW", help="default: all")
    parser.add_argument("--runs", type=positive, default=5, help="default: 5")
    parser.add_argument("--slow-runs", type=positive, default=3, help="for the rows with an origin; default: 3")
    parser.add_argument("--store", type=Path, default=Path("/dev/shm"), help="where files go; default: /dev/shm")
    parser.add_argument("--shrink", type=positive, default=1, help="divide sizes by this, and judge nothing")
    parser.add_argument("--chart", type=Path, metavar="SVG", help=f"draw the rows {', '.join(CHARTED)}")
    args = parser.parse_args()
    if unknown := [name for name in args.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(ROWS)}")
    if args.chart and not set(CHARTED) <= set(args.rows):
        parser.error(f"the chart needs the rows {', '.join(CHARTED)}")
    if os.geteuid() != 0:
        parser.error("network namespaces need root")
    if not Path(LANFIRST).exists():
        parser.error(f"{LANFIRST} is missing; run `cargo build --release`")
    return args


def report(outcome: Outcome, judges: bool) -> None:
    for tool, figures in outcome.medians.items():
        print(f"  {tool:16}" + "".join(f"{value:9.3f} {unit}" for unit, value in figures.items()))
    for verdict in outcome.verdicts if judges else []:
        word = "met" if verdict.is_met else "MISSED"
        interval = " [{:.3f}, {:.3f}]".format(*verdict.interval) if verdict.interval else ""
        print(f"  {word:8}{verdict.what}: {verdict.figure:.3f}{interval} (target {verdict.relation} {verdict.target})")
    print(flush=True)


def main() -> int:
    args = parse()
    options = Options(args.store.resolve(), args.runs, args.slow_runs, args.shrink)
    outcomes, judges = {}, args.shrink == 1
    for name in args.rows:
        print(f"{name}: {ROWS[name].__doc__}", flush=True)
        with rig_for(options) as rig:
            outcomes[name] = ROWS[name](rig, options)
        report(outcomes[name], judges)
    if args.chart:
        seconds = {name: {tool: row["s"] for tool, row in outcomes[name].medians.items()} for name in CHARTED}
        args.chart.write_text(chart.draw({str(ROWS[name].__doc__): seconds[name] for name in CHARTED}))
    return int(judges and not all(verdict.is_met for outcome in outcomes.values() for verdict in outcome.verdicts))


if __name__ == "__main__":
    sys.exit(main())
