"""Runs on the emulated Xeon. Threads inject known traffic in random regions, and it prints their bytes as JSON."""

import json
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from uncore_plugin import Session

LINES_A_SECOND = {"stream": 4e7, "gather": 1e7, "compute": 0}
SECONDS = 20


def work(number):
    chance, moved, end = random.Random(number), Counter(), time.monotonic() + SECONDS
    device = os.open("/dev/memory-traffic", os.O_WRONLY)
    while (before := time.monotonic()) < end:
        name, until = chance.choice(list(LINES_A_SECOND)), before + chance.uniform(0.2, 0.6)
        with session.region(name):
            while before < until:
                time.sleep(0.02)
                now = time.monotonic()
                lines, before = round(LINES_A_SECOND[name] * (now - before)), now
                os.write(device, f"{number % 2} {lines} {lines // 4}\n".encode())
                moved[name] += 64 * (lines + lines // 4)
    return moved


with Session(metrics="memory", interval="50ms", output="trace") as session, ThreadPoolExecutor(4) as pool:
    truth = sum(pool.map(work, range(4)), Counter())
print(json.dumps(truth))
