"""The devices of devices_test.py. The first argument picks one."""

import os
import sys
import threading
from pathlib import Path

import numpy as np
import tailrace


def refusal(call):
    try:
        call()
    except (tailrace.Error, ValueError) as error:
        return str(error)


class Doubler(tailrace.Device):
    def on_message(self, message):
        [part] = message
        a = part.array()
        a *= 2
        self.send(message)
        print(a.dtype, a.shape, refusal(lambda: a.fill(1)))


class Board(tailrace.Device):
    """Sends its own source's parts, and asks the other replicas for a sum."""

    def __init__(self):
        self.frames = self.option("frames", int)
        self.log = self.output("log")
        print(self.option("gain", float, 1.0), self.option("masked", list[int], []),
              self.option("on", bool, False), self.option("a.b", str, None),
              self.option("table", Path).name, self.size_option("block"),
              self.time_option("gate", 1), self.choice_option("mode", ["peak", "sum"]),
              self.option("absent", Path, None), refusal(lambda: self.node))

    def on_connect(self):
        self.announce([self.replica])
        self.frame = self.resume_frame
        hardware, trigger = os.pipe()
        assert not self.wait_readable(hardware, 0.001)
        os.write(trigger, b"!")
        assert self.wait_readable(os.fdopen(hardware))

    def produce(self):
        self.send(np.full(100, self.frame), source=self.replica, frame=self.frame)
        self.frame += 1
        return self.wait(0.0001) and self.frame < self.frames

    def on_drain(self):
        total = self.group.all_reduce(self.frame)
        if self.log.wants():
            self.log.send(f"{self.name} of {self.replicas} counts {total}".encode())


class Builder(tailrace.Device):
    def __init__(self):
        self.build_frames(timeout=1e6)
        self.input("log", lambda message: print(message.tobytes().decode()))
        self.calls = []

    def on_connect(self):
        self.calls.append("connect")
        thread = threading.Thread(target=lambda: print(refusal(lambda: self.allocate(1))))
        thread.start()
        thread.join()
        print(refusal(self.node.close))

    def on_run_start(self, run):
        self.calls.append(f"start {run}")

    def on_message(self, message):
        self.calls.append(len(message))
        self.send(message)

    def on_run_drain(self):
        self.calls.append("run drain")

    def on_drain(self):
        self.calls.append("drain")

    def on_run_stop(self):
        self.calls.append("run stop")

    def on_stop(self):
        print(self.calls)


class Tuned(tailrace.Device):
    """Answers each question from outside the topology with its option."""

    def __init__(self):
        self.cut = self.option("cut", int)
        self.option("fixed", int)

    def on_connect(self):
        self.answers = self.open_output(self.node.push("local://answers"))
        self.questions = self.open_input(self.node.pull("local://questions"), self.answer)

    def answer(self, message):
        self.answers.send(np.int64(self.cut))
        if message.tobytes() == b"last":
            self.questions.close()
            self.answers.close()

    def on_option(self, key):
        if key != "cut":
            return super().on_option(key)
        self.cut = self.option("cut", int)

    def produce(self):
        return self.questions.is_open and self.wait(0.002)


class Counter(tailrace.Device):
    """Sends as many frames as the run's number, and refuses the run 13."""

    def on_run_start(self, run):
        if run == 13:
            raise tailrace.InputError("no beam")
        self.run, self.frames = run, iter(range(run))

    def produce(self):
        for frame in self.frames:
            self.send(np.full(1000, self.run), frame=frame)
        print("sent run", self.run)
        return False

    def on_run_drain(self):
        if self.frames is not None:
            self.send(np.zeros(1000, int), frame=self.run)
        self.frames = None


class Hits(tailrace.Device):
    """Fills its own pool once, and then sends records by their stamps."""

    def __init__(self):
        self.cut_by_time(32)
        self.signals = []

    def on_connect(self):
        self.announce([4])

    def on_busy(self, busy):
        self.signals.append(busy)

    def produce(self):
        held = self.allocate(900 << 10)
        was_busy = self.busy()
        del held
        print(was_busy, self.wait_while_busy(), self.busy(), self.signals)
        for stamp in (50, 195, 250):
            self.send_stamped(4, stamp, np.full(30, stamp))
        return False


class Gatherer(tailrace.Device):
    """Keeps parts past their handler. Its first process dies with four of them."""

    def __init__(self):
        self.kept = tailrace.Message()

    def on_message(self, message):
        self.kept.append(message[0].take())
        if len(self.kept) == 4 and not self.restarted:
            os._exit(1)
        if message.frame == 5:
            self.send(self.kept)
            self.kept = tailrace.Message()


class Faulty(tailrace.Device):
    def __init__(self):
        self.fault = self.choice_option("fault", ["raise", "input", "once"])

    def on_message(self, message):
        if self.fault == "input":
            raise tailrace.InputError("the data is bad")
        if message.frame == 3 and not self.restarted:
            os.stat("/no/such/file")
        self.send(message)


tailrace.run(globals()[sys.argv[1]])
