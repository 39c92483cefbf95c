"""What `cargo xtask vm` checks in each guest. It runs as root.

Counts of samples depend on the speed of the emulator, so the checks are of stacks and of shares.
"""

import json
import unittest
from pathlib import Path

from busy import DEPTH
from guest import NOBODY, Stacks, logged, new_path, run, setting, started, wait_until_asleep

DEEP = ";".join(["<module>", "deep", *["descend"] * DEPTH, "spin"])
# About a second of work under emulation.
ROUNDS = 100
FEWEST_SAMPLES = 20


def with_enough(functions, sample):
    """Calls `sample` with more and more effort, until it gives enough samples of each function.

    `sample` gives stacks, and what stackglass said.
    """
    for effort in 1, 3, 9:
        stacks, said = sample(effort)
        # Where the kernel's timer takes the samples, those that it did not walk do not count.
        unwalked = logged(said, "samples had no usable copy")
        if min(stacks.count(it) for it in functions) >= FEWEST_SAMPLES + unwalked:
            return stacks, said
    raise AssertionError(f"too few samples have {functions}:\n{stacks}\n{said}")


def run_agent(effort, *flags, **user):
    folder = new_path("profiles")
    said = run("stackglass", "agent", "-v", "-o", folder, "-d", 6 * effort, *flags, **user).stderr
    return Stacks(run("stackglass", "replay", folder, "--collapsed", "-o", "-").stdout), said


class Checks(unittest.TestCase):
    python = "/usr/bin/python3.11"
    sleep_call = "clock_nanosleep"

    def profile(self, scene, *flags, **user):
        def sample(effort):
            path, program = new_path("out.folded"), [self.python, "busy.py", scene, ROUNDS * effort]
            done = run("stackglass", "run", "-v", "-r", 100, "-o", path, *flags, *program, **user)
            return Stacks(path.read_text()), done.stderr

        return with_enough([scene], sample)

    def assert_share(self, stacks, part, whole, least, said=""):
        """Of the samples with all of `whole`, at least this share also have all of `part`."""
        found, total = stacks.count(*part, *whole), stacks.count(*whole)
        enough = found > 0 and found >= least * total
        self.assertTrue(enough, f"{found} of {total} have {part}:\n{stacks}\n{said}")

    def assert_deep(self, stacks, said, way, least=1):
        self.assertIn(way, said.splitlines()[-1], said)
        self.assert_share(stacks, [DEEP], ["spin"], least, said)


class Sampling:
    """As root, on each interpreter."""

    def test_run_from_outside(self):
        self.assert_deep(*self.profile("deep", "--walk=outside"), "read from outside", 0.9)

    def test_run_blocking(self):
        self.assert_deep(*self.profile("deep", "--blocking"), "read while paused")

    def test_kernel_walk_at_our_tick(self):
        stacks, said = self.profile("deep", "--walk=kernel")
        self.assert_deep(stacks, said, "walked in the kernel")
        # The closing line tells only of the intention.
        self.assertGreater(logged(said, "stacks were copied"), stacks.count("spin") / 4, said)

    def test_kernel_walk_at_its_timer(self):
        stacks, said = self.profile("deep", "--walk=kernel", "--mode=cpu")
        self.assertNotIn("goes by our own clock", said)
        self.assert_deep(stacks, said, "walked in the kernel")

    def check_native_stacks(self, *flags):
        def sample(effort):
            path = new_path("out.folded")
            command = ["attach", "-v", "-r", 100, "-d", 2 * effort, "-o", path, "--native-stacks"]
            said = run("stackglass", *command, *flags, pid).stderr
            return Stacks(path.read_text()), said

        # Python reads the clock while it starts. Once it is ready, only `middle` does.
        with started(self.python, "busy.py", "native") as pid:
            stacks, said = with_enough(["leaf", "clock_gettime"], sample)
        chain = ["outer", "raise", "handler;middle"]
        self.assert_share(stacks, ["<module>;native", *chain], ["middle"], 0.9, said)
        for callee in "leaf", "clock_gettime":
            self.assert_share(stacks, [*chain, f"middle;{callee}"], [callee], 1, said)
        # This is the vDSO's on aarch64.
        vdso = "__kernel_clock_gettime"
        self.assertEqual(stacks.count(vdso), stacks.count(f"clock_gettime;{vdso}"), stacks)

    def test_native_stacks_from_perf_events(self):
        self.check_native_stacks("--mode=cpu")

    def test_native_stacks_blocking(self):
        self.check_native_stacks("--blocking")

    def test_dump(self):
        with started(self.python, "asleep.py") as pid:
            wait_until_asleep(pid)
            plain, native = (
                json.loads(run("stackglass", "dump", "--json", flag, pid).stdout)["processes"][0]
                for flag in ("--locals", "--native-stacks")
            )
        threads = {it["frames"][-1]["name"]: it for it in plain["threads"]}
        calls = {name: it["system_call"]["name"] for name, it in threads.items()}
        expected = {"reads": "read", "selects": "select", "polls": "epoll_wait", "locks": "futex"}
        self.assertEqual(calls, {**expected, "sleeps": self.sleep_call})
        self.assertEqual({it["state"] for it in threads.values()}, {"blocked"})
        self.assertEqual(threads["reads"]["name"], "reads")
        self.assertEqual(threads["locks"]["waits_on"]["variable"], "LOCK")
        locals = threads["sleeps"]["frames"][-1]["locals"]
        self.assertEqual(locals, [{"name": "seconds", "value": "3600"}])
        stacks = "\n".join(
            " ".join(it["name"] for it in one["frames"]) for one in native["threads"]
        )
        self.assertRegex(stacks, rf"(?m)^<module> sleeps .*{self.sleep_call}$")
        self.assertRegex(stacks, r"(?m)run reads .*read$")

    def test_heap(self):
        with started(self.python, "asleep.py") as pid:
            heap = json.loads(run("stackglass", "heap", "--json", pid).stdout)
        (orders,) = (it for it in heap["types"] if it["type"] == "__main__.Order")
        self.assertEqual(orders["count"], 1234)
        self.assertEqual(orders["held_by"][0]["path"], "__main__.ORDERS[*]")

    def test_memory_mode(self):
        done = run(
            "stackglass", "run", "--mode=memory", "--json", self.python, "busy.py", "grow", 100
        )
        kept = {it["name"]: it["total"] for it in json.loads(done.stdout)["functions"]}
        self.assertAlmostEqual(kept["leak"], 40e6, delta=4e6, msg=done.stderr)
        self.assertLess(kept.get("scratch", 0), 1e6)


class Debian311(Sampling, Checks):
    pass


class Conda39(Checks):
    """Its threads are found through the C library, whose layout differs with the architecture."""

    python = "/opt/python/bin/python3.9"
    sleep_call = "select"
    test_dump = Sampling.test_dump
    test_kernel_walk_at_its_timer = Sampling.test_kernel_walk_at_its_timer


class Conda314(Sampling, Checks):
    python = "/opt/python/bin/python3.14"


class WholeMachine(Checks):
    def test_the_agent_sees_unrelated_programs(self):
        copier = ["sh", "-c", "renice 19 $$; echo ready; exec dd if=/dev/zero of=/dev/null bs=1M"]
        sample = lambda effort: run_agent(effort, "--walk=kernel")
        with started(self.python, "busy.py", "deep"), started(*copier):
            with started(Conda314.python, "busy.py", "native"):
                stacks, said = with_enough(["<module>"], sample)
        self.assert_share(stacks, [DEEP, "host;python3.11 busy.py"], ["spin"], 1, said)
        native = ["<module>;native", "outer", "handler;middle"]
        self.assert_share(stacks, [*native, "host;python3.14 busy.py"], ["middle"], 0.9, said)
        self.assert_share(stacks, ["vfs_read_[k]"], ["host;dd"], 0.5, said)


class Unprivileged(Checks):
    """As nobody, under the limits that Debian's kernel boots with."""

    def test_perf_events_are_refused_at_debians_level(self):
        self.assertEqual(Path("/proc/sys/kernel/perf_event_paranoid").read_text(), "3\n")
        for flag in "--native-stacks", "--mode=memory":
            done = run(
                "stackglass", "run", flag, self.python, "busy.py", "deep", 1, status=1, **NOBODY
            )
            self.assertIn("kernel.perf_event_paranoid is 3", done.stderr)
            self.assertNotIn("ready", done.stdout)

    def test_the_advised_level_is_enough(self):
        with setting("kernel.perf_event_paranoid", 2):
            stacks, said = self.profile("native", "--native-stacks", **NOBODY)
        self.assert_share(stacks, ["native", "outer", "handler;middle"], ["middle"], 0.9, said)

    def test_the_kernel_walk_is_refused(self):
        done = run("stackglass", "run", "--walk=kernel", self.python, "-V", status=1, **NOBODY)
        self.assertIn("CAP_BPF and CAP_PERFMON", done.stderr)

    def test_the_agent_samples_python_alone(self):
        with started(self.python, "busy.py", "deep", **NOBODY):
            stacks, said = with_enough(["deep"], lambda effort: run_agent(effort, **NOBODY))
        self.assertIn("kernel.perf_event_paranoid is 3", said)
        self.assert_share(stacks, [DEEP], ["spin"], 0.8, said)


class Yama(Checks):
    """As nobody, who may read only descendants, as on Ubuntu."""

    def setUp(self):
        self.enterContext(setting("kernel.yama.ptrace_scope", 1))

    def test_run(self):
        self.assert_deep(*self.profile("deep", **NOBODY), "read from outside", 0.9)

    def test_run_blocking(self):
        self.assert_deep(*self.profile("deep", "--blocking", **NOBODY), "read while paused")

    def test_a_block_profiles_itself(self):
        def sample(effort):
            path = new_path("out.folded")
            said = run(self.python, "block.py", path, ROUNDS * effort, **NOBODY).stderr
            return Stacks(path.read_text()), said

        stacks, said = with_enough(["deep"], sample)
        self.assert_share(stacks, [DEEP], ["spin"], 0.9, said)

    def test_dump_names_yama(self):
        with started(self.python, "asleep.py", **NOBODY) as pid:
            said = run("stackglass", "dump", pid, status=1, **NOBODY).stderr
        self.assertIn("kernel.yama.ptrace_scope is 1", said)


class Result(unittest.TextTestResult):
    def stopTest(self, test):
        """Shows a failure at once, since the end can be minutes away."""
        super().stopTest(test)
        for failed, text in self.failures + self.errors:
            if failed is test:
                self.stream.write(text)

    def printErrors(self):
        pass


class Runner(unittest.TextTestRunner):
    resultclass = Result


unittest.main(testRunner=Runner)
