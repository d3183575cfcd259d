"""The fuzzer's long mode. Program k of a run has the seed `--seed` + k, and can be replayed alone."""

import argparse
import math
import random
import sys
import time
from contextlib import suppress
from itertools import count, islice

from tests.fuzz.campaign import Campaign, SlopeCampaign
from tests.fuzz.features import MAIN_FEATURES
from tests.fuzz.judge import judge
from tests.fuzz.programs import mixed_for_slopes, mixed_from
from tests.fuzz.slopes import judge_slopes
from tests.fuzz.worker import Worker

ENOUGH_TO_JUDGE_THE_FUZZER = 1000


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("--programs", type=int, help="stop after this many (default: 1000, without --minutes)")
    parser.add_argument("--minutes", type=float, default=math.inf, help="stop after this long")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="default: a random one")
    parser.add_argument("--shrink-seconds", type=float, default=60, help="to spend on each failure")
    parser.add_argument(
        "--max-lines", type=int, default=math.inf, help="skip longer kernels, which take most of the time"
    )
    parser.add_argument("--derivatives", action="store_true", help="check derivatives, and not values")
    parser.add_argument(
        "--features", action="store_true", help=f"skip programs that have none of: {', '.join(MAIN_FEATURES)}"
    )
    options = parser.parse_args()
    limit = 1000 if options.programs is None and options.minutes == math.inf else options.programs
    deadline = time.monotonic() + 60 * options.minutes
    kind, program_from = (SlopeCampaign, mixed_for_slopes) if options.derivatives else (Campaign, mixed_from)

    def is_wanted(seed):
        program = program_from(seed)
        has_feature = any(name in program.features for name in MAIN_FEATURES)
        return program.kernel_lines <= options.max_lines and (has_feature or not options.features)

    print(f"Starting at seed {options.seed}", flush=True)
    with Worker(judge=judge_slopes if options.derivatives else judge) as worker, suppress(KeyboardInterrupt):
        campaign = kind(worker, program_from, options.shrink_seconds)
        for seed in islice(filter(is_wanted, count(options.seed)), limit):
            if story := campaign.try_seed(seed):
                print(story, flush=True)
            if time.monotonic() > deadline:
                break
    print(campaign.report())
    return bool(
        campaign.failures or (campaign.statuses.total() >= ENOUGH_TO_JUDGE_THE_FUZZER and campaign.weaknesses())
    )


if __name__ == "__main__":
    sys.exit(main())
