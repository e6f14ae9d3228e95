"""Who is named as holding a run up.

Each function whose name has no leading underscore is a test.
"""

import os
import signal

from watching import (BY_FRAME, ENDLESS, NARROW, Run, by_name, chain, channel, channels, device,
                      main, publish, report, sink, write)

_SLOW = "delay = '100ms'; "
# Some 13 s of the slow relay's work, so it stays busy though its neighbours get no turn on a core.
_DEEP = "window = '2MiB'"
_GENERATOR = device("gen", "generator", ENDLESS)


def _expect(lab, name, cause="busy", spent="busy_ns", hosts=()):
    """Any process here may stand still, and is then truly the bottleneck. So the run goes on until
    the replica has `spent` most of its life as it was meant to, and is named in the live view.
    It is then ended at once, since a drain would give the others time to stand still again."""
    def settled(status):
        replica = by_name(status)[name]
        life = replica["busy_ns"] + replica["idle_ns"] + replica["blocked_ns"]
        return (replica[spent] > max(1e9, 0.8 * life)
                and (status["bottleneck"], status["bottleneck_cause"]) == (name, cause))

    run = Run(lab, hosts=hosts)
    status = run.until(settled)
    ended = run.end(drain=False)
    assert (ended["bottleneck"], ended["bottleneck_cause"]) == (name, cause), ended
    assert f"bottleneck: {name}, {ended['bottleneck_reason']}\n" in run.job.output()
    return status


def a_slow_relay_is_named_at_each_of_five_positions(lab):
    stages = [f"stage{number}" for number in range(5)]
    for slow in stages:
        write(_GENERATOR, *(device(name, "relay", _SLOW * (name == slow)) for name in stages),
              sink(), chain("gen", *stages, "store", keys=_DEEP))
        _expect(lab, slow)


def each_numbered_run_has_its_own_and_there_is_none_between_them(lab):
    write("[runs]\n", device("gen", "generator", "frames = 20; sources = 1; size = 8"),
          device("a", "relay", _SLOW), device("b", "relay"), sink(),
          chain("gen", "a", "b", "store"))
    run = Run(lab)
    run.started()
    run.ctl("quit")
    assert run.job.wait() == 0 and report()["bottleneck"] is None

    run = Run(lab)
    assert run.started()["bottleneck"] is None
    assert "  no run yet  " in run.call("top", "--count=1").stdout
    for number, slow in ((1, "a"), (2, "b")):
        run.ctl("start")
        run.job.await_text(f"the bottleneck of run {number} was")
        assert f"the bottleneck of run {number} was {slow}, busy" in run.job.errors(), run.job
        status = run.until(lambda status: status["run"]["state"] == "stopped")
        assert status["bottleneck"] is None
        assert channels(status)["b", "store"]["messages"] == 20 * number
        run.ctl("set", "a.delay=0ms")
        run.ctl("set", "b.delay=100ms")
    assert "  run 2 stopped  " in run.call("top", "--count=1").stdout
    run.ctl("quit")
    assert run.job.wait() == 0
    assert [each["bottleneck"] for each in report()["runs"]] == ["a", "b"]


def one_slow_replica_among_several_is_named(lab):
    for pattern, others in ((BY_FRAME + "\nbalance = false", "0ms"), ("pattern = 'push'", "5ms")):
        write(_GENERATOR, device("work", "relay", f"replicas = 3; delay = '{others}'"),
              sink(), channel("gen", "work", NARROW, pattern), chain("work", "store"))
        run = Run(lab, "--paused")
        run.started()
        run.ctl("set", "work/1.delay=50ms")
        run.ctl("resume")
        run.until(lambda status: status["bottleneck"] == "work/1"
                  and by_name(status)["work/1"]["messages_in"] >= 20)
        assert run.end(drain=False)["bottleneck"] == "work/1"


def a_paced_source_is_named_unless_a_queue_is_growing(lab):
    def pace(delay):
        write(device("gen", "generator", ENDLESS + "rate = 50"),
              device("work", "relay", f"delay = '{delay}'"), sink(),
              chain("gen", "work", "store", keys=""))

    pace("2ms")
    _expect(lab, "gen", "pace", "idle_ns")
    # The window is far from full, so nobody is blocked yet.
    pace("40ms")
    assert channels(_expect(lab, "work"))["gen", "work"]["queued"] > 0


def a_builder_that_waits_for_a_slow_source_is_not_named(lab):
    # The fast source is held up by the builder, which keeps its parts until the slow one's come.
    write(device("gen", "generator", ENDLESS.replace("sources = 1", "sources = 2")
                 + "replicas = 2; memory = '256KiB'; rate = 1e9"),
          device("builder", "builder", "timeout = '60s'"), sink(),
          channel("gen", "builder", BY_FRAME), chain("builder", "store"))
    run = Run(lab, "--paused")
    run.started()
    run.ctl("set", "gen/1.rate=20")
    run.ctl("resume")
    status = run.until(lambda status: status["bottleneck"] == "gen/1"
                       and by_name(status)["gen/0"]["recent"]["blocked"] > 0.5)
    assert status["bottleneck_cause"] == "pace"
    run.until(lambda status: status["frames"]["complete"] > 30)
    assert run.end(drain=False)["bottleneck"] == "gen/1"


def a_slow_sink_is_named_when_a_pool_runs_out_before_any_window(lab):
    write(device("gen", "generator", ENDLESS + "memory = '256KiB'"), device("pass", "relay"),
          device("last", "relay", _SLOW), chain("gen", "pass", "last", keys=""))
    status = _expect(lab, "last")
    assert by_name(status)["gen"]["blocked_on_memory_ns"] > 0
    assert channels(status)["gen", "pass"]["bytes_lent"] >= 128 << 10


def a_busy_subscriber_is_named_only_if_it_can_hold_its_publisher_up(lab):
    write(_GENERATOR, sink(), device("slow", "relay", _SLOW),
          device("sampler", "relay", "delay = '500ms'"), publish("gen", "store"),
          publish("gen", "slow"), publish("gen", "sampler", "overflow = 'drop-oldest'"))
    found = channels(_expect(lab, "slow"))
    assert found["gen", "sampler"]["dropped"] > 0 == found["gen", "slow"]["dropped"]
    # It waits for the sampler only while the links open.
    assert found["gen", "slow"]["blocked_ns"] > found["gen", "sampler"]["blocked_ns"]


def a_slow_stage_is_named_after_a_fan_in_and_across_hosts(lab):
    hosts = lab.hosts(3)
    write(device("a", "generator", ENDLESS + "hosts = [0]"),
          device("b", "generator", ENDLESS + "hosts = [1]; rate = 5"),
          device("join", "relay", "hosts = [1]"), device("slow", "relay", _SLOW + "hosts = [2]"),
          sink(keys="hosts = [0]"), chain("a", "join", "slow", "store", keys=_DEEP),
          chain("b", "join"))
    status = _expect(lab, "slow", hosts=hosts)
    assert by_name(status)["slow"]["host"] == "host3"
    assert channels(status)["join", "slow"]["latency"]["p50_ns"] > 5e6


def a_slow_network_is_named_at_its_sender(lab):
    hosts = lab.hosts(2)
    hosts[0].throttle("4mbit")
    write(device("gen", "generator", ENDLESS + "hosts = [0]"),
          device("pass", "relay", "hosts = [0]"), sink(keys="hosts = [1]"),
          chain("gen", "pass", "store"))
    status = _expect(lab, "pass", "link", "blocked_ns", hosts=hosts)
    assert "store.in" in status["bottleneck_reason"]


def _troubles(status):
    return [(trouble["kind"], trouble["name"]) for trouble in status["troubles"]]


def a_deadlock_and_a_stuck_device_are_told_apart_and_a_pause_is_neither(lab):
    # The hoard keeps what the source needs in order to go on. The other two have their own trouble.
    write(device("gen", "generator", ENDLESS + "memory = '256KiB'"),
          device("hoard", [lab.device, "hoard"]), sink(), chain("gen", "hoard", "store"),
          device("other", "generator", ENDLESS),
          device("hang", [lab.device, "crash"], "frame = 3; how = 'hang'; tally = 'tally'"),
          chain("other", "hang"))
    run = Run(lab, "--paused", "--stuck-after=1s")
    run.started()
    status = run.until(lambda status: min(each["idle_ns"] for each in status["devices"]) > 3.2e9)
    assert status["troubles"] == [] and status["bottleneck"] is None
    assert "deadlock" not in run.job.errors() and "stopped" not in run.job.errors()

    run.ctl("resume")
    status = run.until(lambda status: _troubles(status) == [("stuck", "hang"), ("deadlock", "gen")])
    assert status["troubles"][1]["text"].endswith(
        ": gen waits for memory, hoard waits for input, store waits for input")
    # These waits have not ended.
    assert by_name(status)["gen"]["blocked_ns"] >= 1e9
    assert channels(status)["other", "hang"]["blocked_ns"] >= 1e9
    assert [by_name(status)[name]["activity"] for name in ("gen", "other", "hang")] == [
        "memory", "credit", "busy"]
    assert "warning: the run has been deadlocked for" in run.job.errors()
    assert "warning: hang has stopped taking input" in run.job.errors()
    assert {("deadlock", "gen"), ("stuck", "hang")} <= set(_troubles(run.end(drain=False)))


def waits_for_something_outside_the_topology_are_no_deadlock(lab):
    # All that `talk` sends fits in its window, so it is only its last wait that never ends.
    write(device("talk", [lab.device, "talk"], "frames = 500"),
          device("main", "generator", ENDLESS + "rate = 0.001"),
          device("listen", [lab.device, "listen"]),
          device("wait", [lab.device, "crash"], "frame = 3; how = 'wait'; tally = 'tally'"),
          chain("main", "listen", "wait"))
    run = Run(lab, "--stuck-after=1s")
    status = run.until(lambda status: ("stuck", "wait") in _troubles(status)
                       and by_name(status)["talk"]["messages_out"] == 500
                       and by_name(status)["talk"]["activity"] == "outside"
                       and by_name(status)["talk"]["blocked_ns"] > 2.2e9)
    assert not any(kind == "deadlock" for kind, _ in _troubles(status))
    assert "wait has stopped taking input: it has been waiting for its own" in run.job.errors()
    run.end(drain=False)


def a_device_that_a_signal_has_stopped_is_told_from_another_host(lab):
    hosts = lab.hosts(2)
    write(device("gen", "generator", ENDLESS + "rate = 200; hosts = [0]"),
          device("work", "relay", "hosts = [1]"), sink(keys="hosts = [0]"),
          chain("gen", "work", "store"))
    run = Run(lab, "--stuck-after=1s", hosts=hosts)
    process = by_name(run.started())["work"]["pid"]
    os.kill(process, signal.SIGSTOP)
    status = run.until(lambda status: _troubles(status) == [("stopped", "work")])
    assert (status["bottleneck"], status["bottleneck_cause"]) == ("work", "halted")
    assert run.job.errors().count("warning: work has been stopped by a signal for") == 1
    os.kill(process, signal.SIGCONT)
    run.job.await_text("work is moving again")
    run.end()


if __name__ == "__main__":
    main(globals())
