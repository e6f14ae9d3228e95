"""Signals, threads, asyncio, fork and the interpreter's exit."""

import asyncio
import ctypes
import functools
import itertools
import multiprocessing
import operator
import os
import signal
import threading

import numpy as np
import tailrace
from support import Case, main, on_each, until


class Signals(Case):
    def assert_interrupted(self, call):
        """The signal comes from another thread, once this one is asleep."""
        over = threading.Event()
        calls = []

        def handler(number, frame):
            calls.append(number)
            if len(calls) == 1:
                raise KeyboardInterrupt

        def interrupt():
            sleeping = f"/proc/self/task/{os.getpid()}/stat"
            until(lambda: started and _state(sleeping) == "S")
            os.kill(os.getpid(), signal.SIGINT)
            over.wait()

        started = False
        signal.signal(signal.SIGINT, handler)
        thread = threading.Thread(target=interrupt)
        thread.start()
        try:
            with self.assertRaises(KeyboardInterrupt):
                started = True
                call()
        finally:
            over.set()
            thread.join()
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def test_every_wait_lets_threads_run_and_honours_ctrl_c(self):
        node = self.enterContext(tailrace.Node(memory=1 << 20))
        full = self.enterContext(tailrace.Node(memory=1 << 20))
        kept = full.allocate(1 << 20)
        lonely = node.push("local://nobody")
        unread, receiver = self.channel()
        unread.send(b"")
        ranks = [tailrace.Group.of_threads(node, 2) for _ in range(4)]
        whole = tailrace.Distribution([4])
        spread = tailrace.Distribution([tailrace.Dimension(4, "block")])
        alone = tailrace.Reorg(ranks[3][0], "alone", float, sending=spread, receiving=whole)
        idle = tailrace.Reorg(tailrace.Group.of_threads(node, 1)[0], "idle", float, sending=whole,
                              receiving=whole)
        idle.connect()
        for name, call in {
            "receive": node.pull("local://a").receive,
            "frames": tailrace.FrameBuilder(node.pull("local://b"), [0]).receive,
            "send": lambda: lonely.send(b""),
            "wait_for_receivers": lonely.wait_for_receivers,
            "close": unread.close,
            "allocate": lambda: full.allocate(kept.nbytes),
            "request": lambda: tailrace.Requester(node, "local://q").request(b""),
            "serve": tailrace.Replier(node, "local://r").receive,
            "group receive": ranks[0][0].receive,
            "group send": lambda: ranks[0][0].send(b"", 1, synchronous=True),
            "collective": lambda: ranks[1][0].all_reduce(np.ones(1000)),
            "split": lambda: ranks[2][0].split(0),
            "connect": alone.connect,
            "get": lambda: idle.get("receiving"),
        }.items():
            with self.subTest(name):
                self.assert_interrupted(call)

    def test_a_loop_in_c_that_never_waits_is_interrupted(self):
        sender, receiver = self.channel()
        sender.send(b"", frame=signal.SIGINT)
        sender.send(b"", frame=0)
        # No step of this is Python's bytecode. Unlike os.kill(), libc's kill() runs no handler.
        steps = map(functools.partial(ctypes.CDLL(None).kill, os.getpid()),
                    map(operator.attrgetter("frame"), itertools.islice(receiver, 2)))
        self.addCleanup(signal.signal, signal.SIGINT,
                        signal.signal(signal.SIGINT, signal.default_int_handler))
        self.assertRaises(KeyboardInterrupt, list, steps)
        self.assertEqual(receiver.receive(0).frame, 0)

    def test_a_handler_that_returns_disturbs_no_collective(self):
        first, second = tailrace.Group.of_threads(self.node, 2)
        handled = threading.Event()
        signal.signal(signal.SIGALRM, lambda *_: handled.set())
        thread = threading.Thread(target=lambda: handled.wait() and second.all_reduce(2))
        thread.start()
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        self.assertEqual(first.all_reduce(1), 3)
        thread.join()


def _state(path):
    with open(path) as file:
        return file.read().rpartition(")")[2].split()[0]


class Threads(Case):
    def test_threads_share_both_ends(self):
        sender, receiver = self.channel(window=2000)

        def send(source):
            for frame in range(200):
                sender.send(np.full(20, frame) if frame % 2 else b"", source=source, frame=frame)

        def work(role):
            if role == "receive":
                return [(each.source, each.frame) for each in receiver]
            with sender:
                on_each(range(3), send)
            return []

        got = sum(on_each(["send", "receive", "receive"], work), [])
        self.assertEqual(sorted(got), [(s, frame) for s in range(3) for frame in range(200)])

    def test_closing_ends_another_threads_wait(self):
        group, _other = tailrace.Group.of_threads(self.node, 2)
        receiver = self.node.pull("local://a")
        for wait, close in ((group.receive, group.close), (receiver.receive, self.node.close)):
            on_each([lambda: self.assertRaises(tailrace.ClosedError, wait), close], lambda f: f())

    def test_a_sender_that_fails_unclosed_does_not_end_the_stream(self):
        receiver = self.node.pull("local://a")

        def fail():
            sender = self.node.push("local://a")
            sender.send(b"half")
            raise ValueError

        self.assertRaises(ValueError, fail)
        self.assertEqual(receiver.receive().tobytes(), b"half")
        self.assertRaises(tailrace.PeerLostError, receiver.receive)

    def test_a_message_is_out_of_reach_while_a_thread_sends_it(self):
        sender = self.node.push("local://late")
        message = self.node.allocate(1000)
        a = message.array()
        thread = threading.Thread(target=sender.send, args=[message])
        thread.start()
        until(lambda: not a.flags.writeable)
        self.assertRaises(tailrace.Error, message.array)
        self.assertEqual(self.node.pull("local://late").receive().nbytes, 1000)
        thread.join()


class Asyncio(Case):
    def test_tasks_stream_through_a_small_window_and_pool(self):
        small = self.enterContext(tailrace.Node(memory=1 << 20))
        sender, receiver = self.channel(node=small, window=1 << 20)

        async def produce():
            for frame in range(20):
                await sender.async_send(np.full(25_000, frame), frame=frame)
            await sender.async_send(await small.async_allocate(1, int, frame=20))
            await sender.async_close()

        async def consume():
            return [each.frame async for each in receiver]

        async def both():
            return await asyncio.gather(consume(), consume(), produce())

        first, second, _ = asyncio.run(both())
        self.assertEqual(sorted(first + second), list(range(21)))

    def test_cancelling_at_any_step_loses_and_repeats_nothing(self):
        sender, receiver = self.channel()
        near, far = tailrace.Group.of_threads(self.node, 2)

        async def check(send, receive, frame_of):
            for frame in range(12):
                task = asyncio.create_task(receive())
                await asyncio.sleep(0)
                send(frame)
                for _ in range(frame % 6):
                    await asyncio.sleep(0)
                got = await (receive() if task.cancel() else task)
                self.assertEqual(frame_of(got), frame)

        asyncio.run(check(lambda n: sender.send(b"", frame=n), receiver.async_receive,
                          lambda got: got.frame))
        asyncio.run(check(lambda n: far.send(b"", 0, n), near.async_receive, lambda got: got.tag))

    def test_a_cancelled_send_leaves_the_message(self):
        sender = self.node.push("local://late")
        message = self.node.allocate(1000)
        a = message.array()
        with self.assertRaises(TimeoutError):
            asyncio.run(asyncio.wait_for(sender.async_send(message), 0.001))
        a[:] = 1
        receiver = self.node.pull("local://late")
        asyncio.run(sender.async_send(message))
        self.assertEqual((receiver.receive().array().sum(), sender.stats().messages), (1000, 1))

    def test_a_send_does_not_sleep_behind_one_for_another_receiver(self):
        sender = self.node.push_by_frame("local://f", 2, window=2000)
        first, _second = (self.node.pull_by_frame("local://f", index, 2) for index in range(2))
        sender.wait_for_receivers(2)
        for frame in range(2):
            with self.assertRaises(TimeoutError):
                while True:
                    sender.send(bytes(1000), frame=frame, timeout=0)

        async def both():
            tasks = [asyncio.create_task(sender.async_send(bytes(1000), frame=frame, kind=1))
                     for frame in range(2)]
            await asyncio.sleep(0)
            while (await first.async_receive()).kind != 1:
                pass
            self.assertFalse(tasks[1].done())

        asyncio.run(both())

    def test_closing_ends_another_tasks_wait(self):
        async def check(wait, close):
            task = asyncio.create_task(wait)
            await asyncio.sleep(0)
            close()
            with self.assertRaises(tailrace.ClosedError):
                await task

        for whole_node in (False, True):
            for opened, wait in (
                (lambda n: n.pull("local://a"), lambda end: end.async_receive()),
                (lambda n: n.push("local://b"), lambda end: end.async_send(b"")),
                (lambda n: tailrace.Replier(n, "local://c"), lambda end: end.async_receive()),
                (lambda n: tailrace.Requester(n, "local://d"), lambda end: end.async_request(b"")),
                (lambda n: tailrace.Group.of_threads(n, 1)[0], lambda end: end.async_receive()),
            ):
                with tailrace.Node() as node:
                    end = opened(node)
                    asyncio.run(check(wait(end), node.close if whole_node else end.close))

    def test_a_frame_times_out_and_requests_overlap(self):
        sender, receiver = self.channel()
        builder = tailrace.FrameBuilder(receiver, [0, 1], timeout=0.01)
        sender.send(b"")
        self.assertEqual(asyncio.run(builder.async_receive()).missing_sources, [1])
        client = tailrace.Requester(self.node, "local://r")
        server = tailrace.Replier(self.node, "local://r")

        async def serve_backwards():
            for request in reversed([await anext(aiter(server)) for _ in range(3)]):
                request.reply(request.message)

        async def everything():
            asked = (client.async_request(b"", frame=n) for n in range(3))
            return await asyncio.gather(*asked, serve_backwards())

        self.assertEqual([each.frame for each in asyncio.run(everything())[:3]], [0, 1, 2])


class Processes(Case):
    def test_a_forked_child_has_copies_of_arrays_and_a_node_of_its_own(self):
        sender, receiver = self.channel()
        sender.send(np.arange(100_000))
        message = receiver.receive()
        a = message.array()
        ranks = tailrace.Group.of_threads(self.node, 2)
        answers = self.node.pull("local://answers")

        def child():
            for use in (receiver.receive, lambda: sender.send(b""), message.array, ranks[0].barrier,
                        lambda: self.node.allocate(1000), lambda: self.node.pull("local://x")):
                self.assertRaises(tailrace.Error, use)
            for inherited in (sender, receiver, ranks[0], self.node):
                inherited.close()
            a[:] *= 2
            with tailrace.Node() as node, node.push("local://answers") as out:
                out.send(a.sum())

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        self.assertEqual([each.array() for each in answers], [2 * a.sum()])
        process.join()
        self.assertEqual(process.exitcode, 0)
        sender.send(message)
        self.assertEqual(receiver.receive().array()[-1], 99_999)

    def test_the_interpreter_exits_with_arrays_and_waiting_daemons(self):
        for name, ending, status, outcome in (("a", "", 0, tailrace.EndOfStream),
                                              ("b", "1 / 0", 1, tailrace.PeerLostError),
                                              ("c", "sys.exit(3)", 3, tailrace.PeerLostError)):
            receiver = self.node.pull(f"local://{name}")
            process = self.python(f"""
                node = tailrace.Node()
                out = node.push("local://{name}")
                out.send(b"last")

                class Late:
                    a = node.allocate(1 << 20).array()
                    def __del__(self):
                        self.a[:] = 1

                def poll(receiver):
                    while True:
                        try:
                            receiver.receive(0.001)
                        except TimeoutError:
                            pass

                late = Late()
                for work, argument in ((poll, node.pull("local://x")),
                                       (list, node.pull("local://y")),
                                       (node.push("local://z").send, np.ones(1000))):
                    threading.Thread(target=work, args=[argument], daemon=True).start()
                if os.fork() == 0:
                    sys.exit()
                assert os.wait()[1] == 0
                {ending}
            """)
            self.assertEqual(receiver.receive().tobytes(), b"last")
            self.assertRaises(outcome, receiver.receive)
            output = self.finish(process, status)
            self.assertEqual(output.count("Traceback"), status == 1, output)


if __name__ == "__main__":
    main()
