"""No array outlives its memory, or writes to what was sent."""

import ctypes
import gc
import io
import pickle
import struct

import numpy as np
import tailrace
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.testing import assert_array_equal
from support import PEER, Case, main, until

TRACK = tailrace.register_type("physics::Track", [("charge", "u1"), ("pt", "f8")])

TRACKED = {
    "slice": lambda a: a[1:],
    "slice of a slice": lambda a: a[1:][::2].T,
    "row": lambda a: next(iter(a)),
    "reshape": lambda a: a.reshape(-1),
    "other dtype": lambda a: a.view(np.uint8),
    "squeeze": lambda a: np.squeeze(a[:1]),
    "split": lambda a: np.split(a, 2)[1],
    "real": lambda a: a.real,
    "as_strided, as a subclass": lambda a: as_strided(a, subok=True),
    "windows": lambda a: sliding_window_view(a, 2, 0, subok=True, writeable=True),
    "flat": lambda a: a.flat,
}
UNTRACKED = {
    "memoryview": memoryview,
    "data": lambda a: a[1].data,
    "asarray": np.asarray,
    "asarray of a slice": lambda a: np.asarray(a[1:][1:]),
    "frombuffer": np.frombuffer,
    "buffer": lambda a: np.ndarray(4, np.uint8, a),
    "base": lambda a: a.base,
    "base of the base": lambda a: memoryview(a.base.base),
    "as_strided": as_strided,
    "recarray": lambda a: a.view(np.recarray),
    "masked": lambda a: np.ma.masked_array(a[:]),
    "ctypes": lambda a: a.ctypes.data_as(ctypes.POINTER(ctypes.c_double)),
    "from_buffer": lambda a: ctypes.c_double.from_buffer(a),
    "dlpack": lambda a: a.__dlpack__(),
}


class Sending(Case):
    def setUp(self):
        super().setUp()
        self.sender, self.receiver = self.channel()

    def assert_frozen(self, array):
        with self.assertRaisesRegex(ValueError, "read-only"):
            array[0] = 1
        if isinstance(array, np.ndarray):
            # NumPy itself lets these two through.
            row = array[(0,) * (array.ndim - 1)]
            self.assertRaisesRegex(ValueError, "read-only", np.add.at, row, [0], 1)
            self.assertRaisesRegex(ValueError, "read-only", np.add.accumulate, row.copy(), out=row)
        while isinstance(array, np.ndarray):
            with self.assertRaises(ValueError):
                array.setflags(write=True)
            self.assertTrue(memoryview(array).readonly)
            array = array.base

    def test_the_natural_code_works_with_no_copy(self):
        for size in (4, 100_000):
            message = self.node.allocate(size, np.float32)
            a = message.array()
            a[:] = 3
            a *= 2
            self.sender.send(message)
            self.assert_frozen(a)
            got = self.receiver.receive().array()
            assert_array_equal(got, np.full(size, 6, np.float32), strict=True)
            got += 1
        self.assertEqual(self.node.stats().bytes_copied, 0)

    def test_slices_turn_read_only_too(self):
        for name, derive in TRACKED.items():
            with self.subTest(name):
                message = self.node.allocate((4, 8), np.float64)
                view = derive(message.array())
                view[0] = 2
                self.sender.send(message)
                self.assert_frozen(view)

    def test_a_view_out_of_reach_refuses_the_send_until_it_has_gone(self):
        for name, derive in UNTRACKED.items():
            with self.subTest(name):
                message = self.node.allocate((4, 8), np.float64)
                a = message.array()
                view = derive(a)
                for refused in (lambda: self.sender.send(message), message.share):
                    with self.assertRaisesRegex(tailrace.InUseError, "Delete it"):
                        refused()
                a[0] = 1
                del view
                gc.collect(1)
                self.sender.send(message)
                self.assert_frozen(a)

    def test_one_record_is_such_a_view(self):
        for derive in (lambda a: a[1], lambda a: list(a)[1], lambda a: a.flat[1]):
            message = self.node.allocate(3, TRACK)
            tracks = message.array()
            record, column = derive(tracks), tracks["pt"]
            record["pt"] = 5
            self.assertRaises(BufferError, self.sender.send, message)
            del record
            self.sender.send(message)
            self.assert_frozen(column)
            self.assertEqual(self.receiver.receive().array()["pt"][1], 5)

    def test_what_is_computed_or_was_borrowed_is_not_in_the_way(self):
        message = self.node.allocate(16, np.uint8)
        a = message.array()
        io.BytesIO(bytes(range(16))).readinto(a)
        kept = [a + 1, a.copy(), np.array(a), pickle.loads(pickle.dumps(a)), a[a > 3],
                a.astype(int)]
        total, data = a.sum(), message.data
        self.sender.send(message)
        self.assertEqual([type(each) for each in kept[:4]], [np.ndarray] * 4)
        self.assertEqual((total, type(total), data.readonly), (120, np.uint64, True))
        for each in kept:
            each[0] = 99
        self.assertEqual(self.receiver.receive().array().tolist(), list(range(16)))

    def test_ufuncs_work_in_place_and_hold_a_send_off_while_they_run(self):
        message = self.node.copy(np.zeros(4))
        a = message.array()
        np.add.at(a, [1, 1, 3], 3)
        self.assertIs(np.add(a, 1, out=a, where=a > 0), a)
        quotient, remainder = np.divmod(a, 4, out=(None, a))
        self.assertIs(remainder, a)
        self.assertEqual((quotient.tolist(), a.tolist()), ([0, 1, 0, 1], [0, 3, 0, 0]))

        def meanwhile(value):
            self.assertRaises(tailrace.InUseError, self.sender.send, message)
            return 5

        np.frompyfunc(meanwhile, 1, 1)(a, out=a, casting="unsafe")
        self.sender.send(message)
        self.assertEqual(self.receiver.receive().array().sum(), 20)

    def test_a_send_that_fails_gives_everything_back(self):
        message = self.node.allocate(1000, frame=4)
        a, locked = message.array(), message.array()
        locked.setflags(write=False)
        self.assertRaises(TimeoutError, self.node.push("local://nobody").send, message, timeout=0)
        a[:] = 7
        self.assertFalse(locked.flags.writeable)
        self.sender.send(message)
        got = self.receiver.receive()
        self.assertEqual((got.frame, got.tobytes()), (4, b"\7" * 1000))

    def test_a_sent_message_and_its_parts_say_so(self):
        message = self.node.allocate(1000)
        part = message[0]
        self.sender.send(message)
        for use in (message.array, part.array, part.take, lambda: part.frame,
                    lambda: self.sender.send(message), lambda: tailrace.Message().append(message)):
            self.assertRaisesRegex(tailrace.Error, "has been sent", use)

    def test_arrays_follow_a_payload_from_message_to_message(self):
        whole, second = self.node.allocate(200), self.node.allocate(300, source=1)
        moved, stays = second.array(), whole.array()
        whole.append(second)
        self.sender.send(whole[1].take())
        self.assert_frozen(moved)
        stays[0] = 1
        self.assertEqual(([part.nbytes for part in whole], self.receiver.receive().source),
                         ([200, 0], 1))

    def test_what_is_shared_or_published_is_read_only(self):
        message = self.node.allocate(1000)
        a = message.array()
        self.assert_frozen(message.share().array())
        self.assert_frozen(a)
        publisher, subscriber = self.node.publish("local://p"), self.node.subscribe("local://p")
        publisher.wait_for_receivers()
        publisher.send(np.arange(100))
        got = subscriber.receive()
        self.assertFalse(got.writable)
        self.assert_frozen(got.array())
        self.assertFalse(np.frombuffer(got.data).flags.writeable)

    def test_a_view_keeps_its_memory_and_then_gives_it_back(self):
        for name, derive in (TRACKED | UNTRACKED).items():
            with self.subTest(name):
                view = derive(self.node.allocate((4, 800), np.float64).array())
                self.assertGreater(self.node.stats().bytes_allocated, 0)
                del view
                gc.collect(1)
                self.assertEqual(self.node.stats().bytes_allocated, 0)

    def test_an_array_outlives_both_nodes(self):
        with tailrace.Node() as other:
            sender, receiver = self.channel("d", other)
            sender.send(np.arange(100_000))
            view = receiver.receive().array()[1:]
        self.node.close()
        del other, sender, receiver
        view += 1
        assert_array_equal(view, np.arange(2, 100_001))

    def test_ordinary_data_is_copied_once_and_counted(self):
        strided = np.arange(4000, dtype=np.int16).reshape(40, 100)[::2].T
        for data, copied in ((b"x" * 96, 0), (b"y" * 1000, 1000), (bytearray(1 << 20), 1 << 20),
                             (memoryview(b"z" * 400)[::2], 200), (strided, 64 + 4000)):
            before = self.node.stats().bytes_copied
            self.sender.send(data)
            self.assertEqual(self.node.stats().bytes_copied - before, copied)
            assert_array_equal(self.receiver.receive().array(), np.asarray(memoryview(data)))
        until(lambda: self.node.stats().bytes_allocated == 0)


class Types(Case):
    def test_dtype_and_shape_survive(self):
        sender, receiver = self.channel()
        for code in "? i1 u2 i4 u8 f4 f8 g c8 c16 S1".split():
            for shape in ((), (0,), (3,), (2, 0, 3), (1, 2, 1, 2, 1, 2)):
                sender.send(np.ones(shape, code))
                assert_array_equal(receiver.receive().array(), np.ones(shape, code), strict=True)

    def test_cpp_reads_and_writes_the_same_types(self):
        peer = self.start(PEER, "typed")
        cube = (np.arange(24) * (1 + 2j)).astype(np.complex64).reshape(2, 3, 4)
        message = self.node.copy(cube)
        message.append(self.node.allocate(3, TRACK, span=True))
        message[1].array()[:] = [(0, 1.0), (1, 2.0), (2, 3.5)]
        message.append(self.node.copy(np.float64(2)))
        with self.node.push("local://there") as sender:
            sender.send(message)
        [(turned, track, counts)] = self.node.pull("local://back")
        assert_array_equal(turned.array(), cube.reshape(4, 3, 2), strict=True)
        self.assertEqual(track.array().item(), (2, 7.0))
        assert_array_equal(counts.array(), np.array([-1, 0, 1], np.int16), strict=True)
        self.finish(peer)

    def test_mistakes_are_named(self):
        node = self.node
        typed = node.allocate((2, 3), np.float32)
        for error, words, mistake in [
            (TypeError, "holds float32, not int32", lambda: typed.array(np.int32)),
            (TypeError, "register_type", lambda: node.allocate(8, type=5).array()),
            (TypeError, "register_type", lambda: node.copy(np.zeros(2, np.float16))),
            (TypeError, "cannot hold object", lambda: node.allocate(8).array(object)),
            (TypeError, "encode it", lambda: node.copy("text")),
            (TypeError, "'fram'", lambda: node.allocate(8, fram=1)),
            (ValueError, "`kind` holds 0 to 65535", lambda: node.allocate(8, kind=65536)),
            (ValueError, "0 to", lambda: node.allocate(8, frame=-1)),
            (ValueError, "negative", lambda: node.allocate(-1)),
            (ValueError, "needs a dtype", lambda: node.allocate((2, 2))),
            (ValueError, "at most 6", lambda: node.allocate((1,) * 7, float)),
            (ValueError, "no memory", lambda: node.allocate((1 << 40, 0, 1 << 40), float)),
            (tailrace.TooLargeError, "cannot fit", lambda: node.allocate(1 << 31)),
            (tailrace.Error, "96", lambda: node.allocate(8, user=bytes(97))),
            (tailrace.Error, "whole number", lambda: node.allocate(7).array(np.int16)),
            (tailrace.Error, "no parts", lambda: tailrace.Message().array()),
            (TypeError, "pickled", lambda: pickle.dumps(typed)),
        ]:
            self.assertRaisesRegex(error, words, mistake)

    def test_a_false_prefix_gives_no_array(self):
        sound = self.node.allocate((2, 3), np.float32)
        good = sound.tobytes()
        for bad in (good[:60], good + b"1234", b"X" + good[1:],
                    good[:16] + struct.pack("<2Q", 1 << 62, 0) + good[32:64]):
            self.assertRaisesRegex(tailrace.Error, "prefix",
                                   self.node.copy(bad, type=sound.type).array)


if __name__ == "__main__":
    main()
