"""Prints the tables of docs/performance.md. Exits with 1 if one of our results is wrong."""

from __future__ import annotations

import argparse
import sys
import warnings
from collections import defaultdict
from importlib import import_module
from importlib.util import find_spec

from benchmarks import chart, inputs, machine
from benchmarks.workloads import TARGETS

# Each section's module and heading.
SECTIONS = {
    "workloads": ("workloads", "Reference workloads"),
    "everyday": ("everyday", "Everyday kernels"),
    "training": ("training", "Training"),
    "networks": ("networks", "Sparse networks"),
    "calls": ("calls", "Cost of a call"),
    "compile": ("first_call", "Compile time"),
    "ops": ("operators", "Operators"),
    "second_tier": ("second_tier", "Other kernels"),
    "library": ("library", "NumPy's functions"),
    "sums": ("sums", "Sums"),
    "startup": ("startup", "Start-up"),
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"sections ({', '.join(SECTIONS)}; all by default), or single workloads ({', '.join(TARGETS)})",
    )
    parser.add_argument("--scan", metavar="FILE", help="a LiDAR scan (.npy, .npz, KITTI .bin), not a generated one")
    parser.add_argument("--chart", metavar="FILE", help="draw the ratios, as .svg or .png")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.names if name not in SECTIONS and name not in TARGETS]:
        parser.error(f"{unknown[0]!r} is not one of {', '.join([*SECTIONS, *TARGETS])}")
    labels = [name for name in options.names if name in TARGETS]
    sections = [name for name in options.names if name in SECTIONS] or (["workloads"] if labels else list(SECTIONS))
    if options.chart and not ({"workloads", "everyday"} & {*sections} and find_spec("matplotlib")):
        parser.error("--chart needs matplotlib, and the section `workloads` or `everyday`")

    warnings.filterwarnings("ignore", module="torch|spconv|cumm|numba|pccm|ccimport")
    inputs.scan_file = options.scan
    print(f"{machine.description()} Scan: {len(inputs.points()):,} {'real' if options.scan else 'generated'} points.\n")
    labels = labels or list(TARGETS)
    bars: chart.Bars = defaultdict(list)
    arguments = {"workloads": (labels, bars), "everyday": (bars,), "compile": (labels,)}
    outcomes = []
    for section in sections:
        module, heading = SECTIONS[section]
        print(f"## {heading}\n", flush=True)
        outcomes.append(import_module(f"benchmarks.{module}").main(*arguments.get(section, ())))
    if options.chart and bars:
        chart.draw(bars, options.chart)
    return int(any(outcome is False for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
