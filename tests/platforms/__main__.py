"""Holds other platforms to the bits of this one's emulator, on the cases and on fuzzed programs.

`run` sets them up and does it all on Linux. A real machine can `replay` what another has `record`ed.
"""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.platforms import answers
from tests.platforms.guests import GUESTS

# What the system or the interpreter could change. Each runs under pytest.
TESTS = {
    "aarch64": ["tests/runtime/test_portable.py", "tests/codegen/loading/test_pieces.py"],
    "windows": ["tests/runtime", "tests/codegen/loading", "tests/command", "tests/api", "tests/stored"],
    "free-threaded": ["tests/runtime", "tests/codegen/loading", "tests/command", "tests/api", "tests/stored"],
    "without-gate": [],
}


def run(options):
    names = options.names or [name for name, guest in GUESTS.items() if guest.can_run]
    if unknown := [name for name in names if name not in GUESTS]:
        return f"{unknown[0]!r} is not one of {', '.join(GUESTS)}"
    for name in () if options.names else GUESTS.keys() - names:
        print(f"{name}: NOT RUN, since this machine's processor cannot")
    guests = {name: GUESTS[name](options.folder.absolute() / name) for name in names}
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        answers.record(expected := Path(scratch, "answers"), options.programs, options.seed)
        jobs = []
        for name, guest in guests.items():
            shares = os.cpu_count() if guest.is_slow else 1
            replay = ["-m", "tests.platforms", "replay", guest.path(expected), "--expect", name, "--of", str(shares)]
            jobs += [(name, [*replay, "--share", str(share)]) for share in range(shares)]
            pytest = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "--tb=short", "-m", "not long", *TESTS[name]]
            jobs += [(name, pytest)] * bool(TESTS[name])

        def passes(name, args):
            start, done = time.monotonic(), guests[name].python(*args)
            shown = done.stdout.strip() if done.returncode else done.stdout.strip().rpartition("\n")[2]
            print(f"{name}{' FAILED' * bool(done.returncode)}: {shown} [{time.monotonic() - start:.0f} s]", flush=True)
            return not done.returncode

        return not all([*pool.map(passes, *zip(*jobs, strict=True))])


def main():
    parser = argparse.ArgumentParser("python -m tests.platforms", description=__doc__)
    commands = parser.add_subparsers(required=True)
    everything, record, replay = map(commands.add_parser, ("run", "record", "replay"))
    everything.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(GUESTS)}; all by default")
    everything.add_argument("--folder", type=Path, default=Path(".venv/platforms"), help="where they are installed")
    for command in everything, record:
        command.add_argument("--programs", type=int, default=200)
        command.add_argument("--seed", type=int, default=0)
    for command in record, replay:
        command.add_argument("file", type=Path)
    replay.add_argument("--expect", choices=GUESTS, help="fail unless this is that platform")
    replay.add_argument("--share", type=int, default=0, help="run only this share, counting from 0...")
    replay.add_argument("--of", type=int, default=1, help="...of so many")
    everything.set_defaults(action=run)
    record.set_defaults(action=lambda options: answers.record(options.file, options.programs, options.seed))
    replay.set_defaults(action=lambda options: answers.replay(options.file, options.share, options.of, options.expect))
    options = parser.parse_args()
    return options.action(options)


if __name__ == "__main__":
    sys.exit(main())
