"""Prints the microseconds for one job of the Python module's. Usage: wide.py JOB"""

import sys
import time

before_import = time.perf_counter()
import pmuon  # noqa: E402

import_seconds = time.perf_counter() - before_import
MANY_EVENTS = [f"software/config=2,name=event{number}/" for number in range(200)]


def seconds(job, times=1):
    """For each call, after one that loads what it needs."""
    job()
    start = time.perf_counter()
    for _ in range(times):
        job()
    return (time.perf_counter() - start) / times


def measured(events):
    with pmuon.measure(events) as counts:
        return counts


def as_dict():
    counts = measured(MANY_EVENTS)
    return seconds(lambda: dict(counts), 20)


def on_threads(count):
    import resource
    import threading

    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    all_there = threading.Barrier(count, timeout=60)

    def body():
        with pmuon.measure("page-faults"):
            all_there.wait()

    threads, start = [threading.Thread(target=body) for _ in range(count)], time.perf_counter()
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    return (time.perf_counter() - start) / count


def regions(count):
    def enter_each():
        for name in names:
            with pmuon.region(name):
                pass

    pmuon.regions.start("page-faults", quiet=True)
    names = [f"function {number % count}" for number in range(10_000)]
    return seconds(enter_each) / len(names)


JOBS = {
    "import": lambda: import_seconds,
    "list": lambda: seconds(pmuon.list_events, 5),
    "list all of a model": lambda: seconds(lambda: pmuon.list_events(all=True, model="spr")),
    "encode": lambda: seconds(lambda: pmuon.encode("inst_retired.any_p:u", model="skylake"), 100),
    "run true": lambda: seconds(lambda: pmuon.run(["true"], "page-faults"), 20),
    "measure, events: 200": lambda: seconds(lambda: measured(MANY_EVENTS), 10),
    "counts as a dict, events: 200": as_dict,
    "measure on each, threads: 5000": lambda: on_threads(5000),
    "region, names: 1": lambda: regions(1),
    "region, names: 10000": lambda: regions(10_000),
    "report, names: 10000": lambda: regions(10_000) and seconds(pmuon.regions.report),
}
print(JOBS[sys.argv[1]]() * 1e6)
