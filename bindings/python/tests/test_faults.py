"""When things go wrong around the module. PMUON_SOAK=1 gives each test its full size."""

import copy
import json
import multiprocessing
import os
import pickle
import resource
import time
from pathlib import Path

import pytest
from support import MISSING_EVENT, fault, faulted, in_child, script_output

import pmuon

pytestmark = pytest.mark.usefixtures("counting")


def attempts(usual, soak):
    return soak if "PMUON_SOAK" in os.environ else usual


def measured(times):
    with pmuon.measure(["page-faults", MISSING_EVENT, "{faults}:k", "{faults}:u"]) as counts:
        fault(times)
    return counts


def test_counts_are_the_same_after_pickling():
    with pmuon.Group("page-faults,task-clock") as group:
        of_group = group.since(group.read())
    for counts in (measured(1), of_group, pmuon.run(["true"], "page-faults").counts):
        for other in (pickle.loads(pickle.dumps(counts)), copy.deepcopy(copy.deepcopy(counts))):
            assert type(other) is pmuon.Counts and other == counts
            for ask in (dict, str, repr, lambda it: (it.rows(), it.by_place(), it.by_pmu(), it.elapsed_ns)):
                assert ask(other) == ask(counts)
            assert other.row("Page-Faults") == counts.row("page-faults")
    with pytest.raises(pmuon.LaunchError) as caught:
        pmuon.run(["/no/such/program"], "page-faults")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.errno, str(error)) == (2, str(caught.value))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_send_their_counts_back(method):
    with pmuon.Counters("page-faults"), multiprocessing.get_context(method).Pool(2) as pool:
        assert [faulted(counts) for counts in pool.map(measured, [1, 2, 3])] == [1, 2, 3]


def test_a_report_to_a_full_disk_goes_to_standard_error():
    source = "import pmuon\nwith pmuon.region('kept'): pass"
    errors = script_output(source, env=os.environ | {"PMUON_REGIONS_OUTPUT": "/dev/full"}).stderr
    assert "\nkept " in errors and "No space left" in errors and "Traceback" not in errors


def test_a_command_is_counted_while_sigchld_is_ignored():
    source = """
import signal, pmuon
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
done = pmuon.run(["sh", "-c", "exit 7"], "page-faults")
ignored = int(open("/proc/self/status").read().split("SigIgn:")[1].split()[0], 16)
print(done.returncode, done.counts["page-faults"] > 0, ignored >> signal.SIGCHLD - 1 & 1)
"""
    assert script_output(source).stdout == "7 True 1\n"


WAYS = {
    "Group": lambda: pmuon.Group("page-faults").read(),
    "Counters": lambda: pmuon.Counters("page-faults").read().rows(),
    "measure": pmuon.measure("page-faults", report=pickle.dumps)(lambda: None),
    "run": lambda: pmuon.run(["true"], "page-faults", capture_output=True),
}


@pytest.mark.parametrize("way", WAYS)
def test_descriptors_and_memory_stay_flat(way):
    def held():
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        return len(os.listdir("/proc/self/fd")), resident

    WAYS[way]()
    (descriptors, resident), end, done = held(), time.monotonic() + 300, 0
    while done < attempts(10 if way == "run" else 200, 1_000_000) and time.monotonic() < end:
        WAYS[way]()
        done += 1
    print(way, done, "times,", held()[1] - resident, "bytes more")
    assert held()[0] == descriptors and held()[1] - resident < 2 << 20


@pytest.mark.parametrize("way", WAYS)
def test_too_few_descriptors_give_an_os_error_and_none_is_kept(way):
    def work():
        WAYS[way]()
        before, failures = os.listdir("/proc/self/fd"), []
        usual = resource.getrlimit(resource.RLIMIT_NOFILE)
        for limit in range(max(map(int, before)) + 24):
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, usual[1]))
            try:
                WAYS[way]()
            except OSError as error:
                failures.append(str(error))
            resource.setrlimit(resource.RLIMIT_NOFILE, usual)
            assert len(os.listdir("/proc/self/fd")) == len(before)
        assert failures and all("descriptor" in text or "open files" in text for text in failures), failures

    in_child(work)


def test_arguments_are_taken_as_people_write_them(tmp_path):
    lines = ["Page-Faults,\r\n", "\r\n", " task-clock\r\n"]
    script = [Path("/bin/sh"), "-c", 'echo "$PLACE"']
    done = pmuon.run(script, lines, follow=" Threads", env={"PLACE": tmp_path}, capture_output=True)
    assert (list(done.counts), done.stdout) == (["Page-Faults", "task-clock"], f"{tmp_path}\n".encode())
    assert len(pmuon.encode(lines)) == 2 and len(pmuon.plan(lines).groups[0]) == 2
    pmuon.regions.start(lines, output=tmp_path / "report", format="JSON\n")
    name = '\x1b[2J</td>"\\\n=1+1,\udcff'
    with pmuon.region(name):
        pass
    table = str(pmuon.regions.finish())
    assert json.loads((tmp_path / "report").read_text())["totals"][0]["name"] == name.replace(
        "\udcff", r"\xff"
    )
    assert "\x1b" not in table and "\n=1" not in table


def test_the_import_leaves_out_what_counting_does_not_need():
    source = "import sys, pmuon; print(*sys.modules, 'run' in dir(pmuon), pmuon.regions.Row.__name__)"
    *modules, is_listed, row = script_output(source).stdout.split()
    assert not {"dataclasses", "json", "subprocess"} & set(modules) and (is_listed, row) == ("True", "Row")
