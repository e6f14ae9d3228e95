"""Groups and reorgs."""

import sys

import numpy as np
import tailrace
from numpy.testing import assert_array_equal
from support import PEER, PROGRAM, Case, main, on_each
from tailrace import Dimension, Distribution, Overlap, Reorg


class Groups(Case):
    def setUp(self):
        super().setUp()
        self.ranks = tailrace.Group.of_threads(self.node, 3)

    def test_messages_are_matched_copied_or_lent(self):
        first, second, _ = self.ranks
        first.send(np.arange(6).reshape(2, 3).T, 1, tag=5)
        lent = self.node.allocate(1000, np.float32)
        a = lent.array()
        a[:] = 2
        first.send(lent, to=1, tag=6)
        self.assertFalse(a.flags.writeable)
        self.assertEqual(second.probe(), (0, 5, 48))
        assert_array_equal(second.receive(tag=6).message.array(np.float32), np.full(1000, 2))
        self.assertRaises(tailrace.TooLargeError, second.receive_into, np.empty(5, int))
        out = np.empty((3, 2), int)
        self.assertEqual(second.receive_into(out, rank=0).tag, 5)
        assert_array_equal(out, [[0, 3], [1, 4], [2, 5]])
        self.assertRaises(TimeoutError, first.send, b"no", 1, synchronous=True, timeout=0.001)
        self.assertRaises(TimeoutError, second.receive, timeout=0)

    def test_a_receive_that_is_left_midway_keeps_its_message(self):
        script = self.script("""
            import asyncio, signal
            with tailrace.Node() as node, tailrace.Group.world(node) as world:
                data = np.arange(1 << 20)
                pids = world.all_gather(os.getpid())
                if world.rank == 1:
                    async def send_all():
                        sends = [asyncio.create_task(world.async_send(data + n, 0, n % 2))
                                 for n in range(3)]
                        await asyncio.sleep(0)
                        world.send(b"", 0, tag=9)
                        await asyncio.gather(*sends)
                    asyncio.run(send_all())
                    sys.exit()

                async def cancel_one():
                    task = asyncio.create_task(world.async_receive(1, 1))
                    await asyncio.sleep(0)
                    assert task.cancel()

                # The messages are announced, and their bytes cannot come.
                world.receive(tag=9)
                os.kill(pids[1], signal.SIGSTOP)
                try:
                    while any(open(f"/proc/{pids[1]}/task/{task}/stat").read().split()[2] != "T"
                              for task in os.listdir(f"/proc/{pids[1]}/task")):
                        os.sched_yield()
                    try:
                        world.receive(timeout=0.001)
                    except TimeoutError:
                        print("timed out")
                    asyncio.run(cancel_one())
                finally:
                    os.kill(pids[1], signal.SIGCONT)
                print(world.probe(tag=1))
                out = np.empty_like(data)
                world.receive_into(out, tag=1)
                got = [world.receive().message.array(int), out, world.receive().message.array(int)]
                print([np.unique(each - data).tolist() for each in got])
        """)
        self.assertEqual(
            self.finish(self.start(PROGRAM, "launch", "-n", "2", sys.executable, script)),
            "timed out\nEnvelope(rank=1, tag=1, nbytes=8388608)\n[[0], [1], [2]]\n")

    def test_collectives_agree_with_numpy(self):
        data = np.random.default_rng(1).integers(1, 9, (3, 6, 20_000))
        counts = [1, 3, 2]

        def work(group):
            rank, mine = group.rank, data[group.rank]
            group.barrier()
            assert_array_equal(group.broadcast(mine.copy(), root=1), data[1])
            assert_array_equal(group.all_gather(mine), data)
            assert_array_equal(group.all_gather(rank), [0, 1, 2])
            assert_array_equal(group.all_to_all(mine), np.concatenate(data[:, 2 * rank:][:, :2]))
            share = np.split(data[0], [1, 4])[rank]
            assert_array_equal(group.scatter(None if rank else mine, np.empty_like(share),
                                             counts=counts), share)
            assert_array_equal(group.gather(share, root=2, counts=counts),
                               data[0] if rank == 2 else None)
            assert_array_equal(
                group.all_to_all(data[0], counts=counts, out_counts=[counts[rank]] * 3),
                np.concatenate([share] * 3))
            for op, dtype, function in (("sum", "c8", np.add), ("max", "i2", np.maximum),
                                        ("product", "f8", np.multiply), ("sum", "?", np.logical_or),
                                        ("bit_xor", "u1", np.bitwise_xor)):
                whole = data[:, 0].astype(dtype)
                assert_array_equal(group.all_reduce(whole[rank], op), function.reduce(whole))
            own = mine.copy()
            self.assertIs(group.all_reduce(own, out=own), own)
            assert_array_equal(own, data.sum(0))
            self.assertEqual(group.reduce(rank + 0.5, "min", root=1), 0.5 if rank == 1 else None)
            part = group.split(None if rank == 1 else 0, key=-rank)
            return part and (part.rank, part.size, part.all_reduce(rank))

        self.assertEqual(on_each(self.ranks, work), [(1, 2, 2), None, (0, 2, 2)])

    def test_mistakes_are_named_and_leave_the_group_usable(self):
        group = self.ranks[0]
        for error, words, mistake in [
            (TypeError, "no reduction", lambda: group.all_reduce(np.ones(2, complex), "max")),
            (TypeError, "has int64", lambda: group.all_reduce(np.ones(2), out=np.ones(2, int))),
            (TypeError, "object", lambda: group.send(np.array([None]), 1)),
            (ValueError, "contiguous", lambda: group.receive_into(np.ones(4)[::2])),
            (ValueError, "equally", lambda: group.all_to_all(np.ones(4))),
            (ValueError, "'sum'", lambda: group.all_reduce(1, "mean")),
            (tailrace.Error, "3", lambda: group.send(b"", 3)),
        ]:
            self.assertRaisesRegex(error, words, mistake)
        on_each(self.ranks, lambda each: self.assertRaises(
            tailrace.RefusedError, each.all_reduce, np.ones(100 + each.rank)))
        self.assertRaises(TimeoutError, group.all_reduce, np.ones(1000), timeout=0.001)
        on_each(self.ranks[1:], lambda each: self.assertRaises(
            tailrace.RefusedError, each.all_reduce, np.ones(1000)))
        self.assertEqual(on_each(self.ranks, lambda each: each.all_reduce(1)), [3, 3, 3])

    def test_survivors_go_on_and_cpp_takes_part(self):
        script = self.script(f"""
            if os.environ["TAILRACE_SIZE"] == "2" and os.environ["TAILRACE_RANK"] == "1":
                os.execv({PEER!r}, [{PEER!r}, "rank"])
            with tailrace.Node() as node, tailrace.Group.world(node) as world:
                if world.size == 2:
                    whole = tailrace.Distribution([4])
                    world.all_reduce(1.0)
                    with tailrace.Reorg(world, "mixed", np.float32, sending=whole, receiving=whole,
                                        sending_ranks=[1], receiving_ranks=[0]) as reorg:
                        print([each.array().tolist() for each in reorg])
                    sys.exit()
                if world.rank == 1:
                    os._exit(0)
                try:
                    world.barrier()
                except tailrace.PeerLostError:
                    print(f"sum {{world.shrink().all_reduce(world.rank)}}\\n", end="")
        """)
        for ranks, expected in (("2", "[[1.5, 2.5, 3.5, 4.5]]\n"), ("3", "sum 2\nsum 2\n")):
            self.assertEqual(
                self.finish(self.start(PROGRAM, "launch", "-n", ranks, sys.executable, script)),
                expected)


class Reorgs(Case):
    def alone(self, **options):
        whole = Distribution([100, 10])
        group = tailrace.Group.of_threads(self.node, 1)[0]
        return Reorg(group, "alone", np.int32, sending=whole, receiving=whole, **options)

    def test_a_corner_turns_with_overlaps_and_smaller_transfers(self):
        whole = np.arange(70.0).reshape(7, 10)
        rows = Distribution([Dimension(7, "cyclic"), 10], alignment=64)
        columns = Distribution([7, Dimension(10, "block", before=Overlap(1, "zero"))], order=[1, 0])

        def work(group):
            with Reorg(group, "turn", float, sending=rows, receiving=columns) as turn:
                for shape in ((7, 10), (5, 9)):
                    out = turn.get("sending")
                    out.resize(shape)
                    out.array()[:] = whole[np.ix_(out.indices(0), out.indices(1))]
                    turn.put(out)
                    got = turn.get("receiving")
                    expected = whole[:shape[0], got.indices(1)] * (got.indices(-1) >= 0)
                    self.assertEqual(got.global_shape, shape)
                    self.assertEqual(got.array().strides[0], 8)
                    assert_array_equal(got.array(), expected)
            return got.indices(1).tolist()

        self.assertEqual(on_each(tailrace.Group.of_threads(self.node, 3), work),
                         [[-1, 0, 1, 2, 3], [3, 4, 5, 6], [6, 7, 8]])

    def test_a_pipeline_is_iterated_to_its_end(self):
        whole = Distribution([50])

        def work(side):
            with tailrace.Node() as node:
                group = tailrace.Group.of_threads(node, 1)[0]
                reorg = Reorg(group, "line", np.int16, buffers=1, **{side: whole})
                tailrace.connect_reorgs(node)
                for number in range(5 if side == "sending" else 0):
                    buffer = reorg.get(side)
                    buffer.array()[:] = number
                    reorg.put(buffer)
                got = [each.array().sum() for each in reorg] if side == "receiving" else None
                tailrace.disconnect_reorgs(node)
                return got

        self.assertEqual(on_each(["sending", "receiving"], work), [None, [0, 50, 100, 150, 200]])

    def test_put_freezes_arrays_which_outlive_the_reorg(self):
        with self.alone(buffers=1) as reorg:
            buffer = reorg.get("sending")
            a = buffer.array()
            row, plain = a[3], np.asarray(a)
            a[:] = 4
            self.assertRaises(tailrace.InUseError, reorg.put, buffer)
            del plain
            reorg.put(buffer)
            for array in (a, row):
                self.assertRaisesRegex(ValueError, "read-only", array.fill, 0)
                self.assertRaises(ValueError, array.setflags, write=True)
            self.assertRaisesRegex(tailrace.Error, "handed back", buffer.array)
            self.assertRaisesRegex(tailrace.Error, "handed back", reorg.put, buffer)
            got = reorg.get("receiving").array()
        self.node.close()
        self.assertRaises(tailrace.ClosedError, reorg.get, "sending")
        got += 1
        self.assertEqual((a.sum(), got.sum()), (4000, 5000))

    def test_an_array_keeps_its_buffer_checked_out(self):
        with self.alone(buffers=1) as reorg:
            a = reorg.get("sending").array()
            self.assertRaisesRegex(TimeoutError, "checked out", reorg.get, "sending", 0.001)
            del a
            reorg.put(reorg.get("sending"))
            with self.assertRaisesRegex(tailrace.InUseError, "all 1 receiving buffers"):
                [each.array() for each in reorg]

    def test_a_distribution_that_makes_no_sense_is_refused(self):
        group = tailrace.Group.of_threads(self.node, 1)[0]
        for error, dimensions in ((ValueError, [Dimension(4, "blocks")]), (ValueError, [-4]),
                                  (tailrace.Error, []), (tailrace.Error, [Dimension(4, ranks=2)])):
            self.assertRaises(error, Reorg, group, "bad", float, sending=Distribution(dimensions))


if __name__ == "__main__":
    main()
