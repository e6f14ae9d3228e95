"""Each pattern of channel, from Python."""

import select
import threading

import numpy as np
import tailrace
from support import Case, main, on_each


class Channels(Case):
    def test_a_stream_from_another_process_ends_the_loop(self):
        sender = self.python("""
            with tailrace.Node() as node, node.push("local://s", compression="zstd") as out:
                for frame in range(50):
                    out.send(np.full((10, 100), frame), frame=frame, source=np.uint8(2))
                assert out.stats().bytes_saved > 0
        """)
        got = [(each.source, each.frame, each.array()[9, 99])
               for each in self.node.pull("local://s")]
        self.assertEqual(got, [(2, frame, frame) for frame in range(50)])
        self.finish(sender)

    def test_every_field_of_a_header_travels(self):
        sender, receiver = self.channel()
        header = dict(source=2**32 - 1, frame=2**64 - 1, index=3, last=False, kind=9, flags=1 << 16,
                      user=b"mine", type=77)
        sender.send(b"", **header)
        got = receiver.receive()
        self.assertEqual({key: getattr(got, key) for key in header}, header)
        self.assertEqual((got.encoding, got.nbytes, len(got), bytes(got)), (None, 0, 1, b""))

    def test_each_outcome_has_its_exception(self):
        sender, receiver = self.channel()
        for timeout in (0, -1, 0.001, 0.12):
            self.assertRaises(TimeoutError, receiver.receive, timeout=timeout)
        self.assertRaises(ValueError, receiver.receive, float("nan"))
        self.assertRaises(TypeError, receiver.receive, wait=1)
        sender.send(b"left")
        self.assertRaisesRegex(tailrace.TimeoutError, "1 messages", sender.close, 0)
        self.assertRaises(tailrace.ClosedError, sender.send, b"")
        self.assertEqual(receiver.receive().tobytes(), b"left")
        self.assertRaises(tailrace.EndOfStream, receiver.receive)
        self.assertRaisesRegex(tailrace.Error, "nowhere", self.node.pull, "nowhere")
        self.assertRaisesRegex(ValueError, "'lz4', not 'zip'", self.node.push, "local://x",
                               compression="zip")
        self.assertRaisesRegex(ValueError, "memory cannot be -1", tailrace.Node, memory=-1)
        self.assertRaisesRegex(ValueError, "linger must be 0", tailrace.Node, linger=-1)

    def test_a_full_pool_is_waited_for(self):
        with tailrace.Node(memory=1 << 20) as node:
            kept = [node.allocate(1 << 20)]
            self.assertRaises(TimeoutError, node.allocate, 1000, timeout=0.001)
            self.assertRaises(TimeoutError, node.push("local://c").send, bytes(1000), timeout=0)
            threading.Thread(target=kept.clear).start()
            self.assertEqual(node.allocate(1000).nbytes, 1000)

    def test_an_exception_is_not_taken_for_the_end_of_the_data(self):
        sender, receiver = self.channel()
        with self.assertRaises(ZeroDivisionError), sender:
            1 / 0
        self.assertRaises(tailrace.PeerLostError, next, receiver)

    def test_subscribers_filter_and_drop(self):
        publisher = self.node.publish("local://p", window=1000)
        picky = self.node.subscribe("local://p", sources=[1], every=2)
        slow = self.node.subscribe("local://p", kinds=[5], overflow="drop-oldest")
        publisher.wait_for_receivers(2)
        self.assertEqual([publisher.wants(source=1, frame=n) for n in (2, 3)], [True, False])
        for frame in range(6):
            publisher.send(b"", source=frame // 3, frame=frame)
            publisher.send(bytes(600), kind=5, frame=frame)
        self.assertRaises(TimeoutError, publisher.close, 0)
        self.assertEqual([each.frame for each in picky], [4])
        self.assertEqual([each.frame for each in slow], [5])
        self.assertEqual((publisher.stats().dropped, slow.stats().messages), (5, 1))

    def test_frames_are_dealt_out_and_built(self):
        receivers = [self.node.pull_by_frame("local://f", index, 2) for index in range(2)]
        builders = [tailrace.FrameBuilder(each, [0, 1], timeout=1e6) for each in receivers]
        sender = self.node.push_by_frame("local://f", 2)
        sender.wait_for_receivers(2)
        for frame in range(20):
            for source in (1, 0) if frame != 7 else (0,):
                sender.send(np.full(30, source), frame=frame, source=source)
        closing = threading.Thread(target=sender.close)
        closing.start()
        frames = [frame for got in on_each(builders, list) for frame in got]
        closing.join()
        self.assertEqual(sorted(each.frame for each in frames), list(range(20)))
        for each in frames:
            self.assertEqual(each.missing_sources, [1] if each.frame == 7 else [])
            self.assertEqual([part.source for part in each], [0, 1])
        self.assertEqual(sum(each.stats().incomplete for each in builders), 1)
        self.assertRaisesRegex(tailrace.Error, "2 parts", frames[0].array)

    def test_a_builder_takes_its_receiver_over(self):
        receiver = self.node.pull("local://f")
        self.assertRaises(ValueError, tailrace.FrameBuilder, receiver, [])
        with receiver, tailrace.FrameBuilder(receiver, [0]) as builder:
            self.assertRaisesRegex(tailrace.ClosedError, "handed", receiver.receive)
        self.assertRaises(tailrace.ClosedError, builder.receive)

    def test_a_pair_goes_both_ways_and_select_sees_it(self):
        with tailrace.Node().pair("local://p") as a, self.node.pair("local://p") as b:
            for here, there in ((a, b), (b, a)):
                self.assertEqual(select.select([there.receiver], [], [], 0)[0], [])
                here.sender.send(b"hello")
                select.select([there.receiver], [], [])
                self.assertEqual(there.receiver.receive(0).tobytes(), b"hello")

    def test_requests_are_answered_refused_and_lost(self):
        server = self.python("""
            with tailrace.Node() as node, tailrace.Replier(node, "local://r") as server:
                for number, request in enumerate(server):
                    if request.message.kind == 1:
                        os._exit(3)
                    if number == 1:
                        request.refuse("not now")
                    else:
                        a = request.message.array()
                        request.reply(a * 2, frame=number)
        """)
        with tailrace.Requester(self.node, "local://r") as client:
            self.assertEqual(client.request(np.arange(3)).array().tolist(), [0, 2, 4])
            self.assertRaisesRegex(tailrace.RefusedError, "not now", client.request, b"a")
            self.assertEqual(client.request(b"a").frame, 2)
            self.assertRaises(tailrace.PeerLostError, client.request, b"", kind=1)
            self.assertEqual(client.stats().requests, 4)
            self.assertRaises(TimeoutError, client.request, b"", timeout=0.001)
        self.finish(server, 3)

    def test_a_refused_request_is_retried_at_another_server(self):
        nodes = [self.enterContext(tailrace.Node()) for _ in range(2)]
        servers = [tailrace.Replier(node, "local://r") for node in nodes]
        client = tailrace.Requester(self.node, "local://r")
        client.wait_for_servers(2)
        answers = [lambda request: request.reply(b"second"), lambda request: request.refuse("no")]

        def work(server):
            if server is None:
                return client.request(b"", retries=1).tobytes()
            request = server.receive()
            answers.pop()(request)

        self.assertEqual(on_each([None, *servers], work)[0], b"second")
        self.assertEqual(client.stats().retries, 1)

    def test_a_request_has_one_answer_and_closing_ends_the_servers_loop(self):
        server = tailrace.Replier(self.node, "local://r")

        def serve():
            for request in server:
                request.reply(request.message)
                self.assertRaisesRegex(tailrace.Error, "answered", request.reply, b"")
            return "ended"

        def ask():
            with server:
                return tailrace.Requester(self.node, "local://r").request(b"echo").tobytes()

        self.assertEqual(on_each([serve, ask], lambda work: work()), ["ended", b"echo"])


if __name__ == "__main__":
    main()
