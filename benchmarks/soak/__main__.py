"""Runs of five teams, on three workers, under a seeded series of faults.

    python benchmarks/soak --seed 1              # 500 faults, beginning on the last release
    python benchmarks/soak --seed 1 --short      # one fault of each kind
    python benchmarks/soak --hosts               # as root: each process on a host of its own, and links that are cut
    python benchmarks/soak --sabotage fencing    # on a copy of Retinue with that part broken, so that it must fail

The seed fixes the faults, their order and their lengths. What each one strikes is up to the machine's timing.
It starts servers of its own, on loopback or in network namespaces of its own. It exits with 1 if a promise was broken,
and then keeps its folder.
"""

import argparse
import asyncio
import json
import logging
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))  # for `cluster`

import builds
from hosts import Network
from orders import Soak
from plans import SABOTAGE, plan_for
from servers import Servers
from world import World

from retinue.testing import Harness


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--short", dest="form", action="store_const", const="short")
    form.add_argument("--hosts", dest="form", action="store_const", const="hosts")
    form.add_argument("--sabotage", dest="form", choices=SABOTAGE)
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # its own client would remark on every outage
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    dice, began = random.Random(options.seed), time.monotonic()
    plan = plan_for(options.form, dice)

    network = Network(is_split=options.form == "hosts")
    folder = Path(tempfile.mkdtemp(prefix="retinue-soak-"))
    folder.chmod(0o755)  # for Postgres, which does not run as root
    project = builds.first_project(folder)
    code = builds.sabotaged(folder, options.form) if options.form in SABOTAGE else None
    release = builds.last_release(folder) if plan.runs_before_upgrade else None
    with Servers(folder / "servers", network) as servers, Harness(project, servers, servers.environment) as harness:
        world = World(harness, servers, network, plan)
        soak = Soak(world, plan, dice)
        try:
            harness.call(asyncio.wait_for(soak.run(release, code), plan.seconds))
        except TimeoutError:
            soak.problems.append(f"It was not over after {plan.seconds} s")
        finally:
            world.stop()
        report = harness.call(soak.judge())
    print(json.dumps({"seed": options.seed, "seconds": round(time.monotonic() - began)} | report, indent=2))
    if soak.problems:
        print(f"The logs and the database are in {folder}", file=sys.stderr)
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
