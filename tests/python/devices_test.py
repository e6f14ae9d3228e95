"""Python devices in real topologies, and the recordings that they leave."""

import json
import subprocess
import sys
from datetime import datetime, timezone

import numpy as np
import tailrace
from numpy.testing import assert_array_equal
from support import PEER, PROGRAM, ROOT, Case, main


def python(kind, **options):
    return {"command": [sys.executable, str(ROOT / "tests/python/devices.py"), kind], **options}


class Devices(Case):
    def topology(self, devices, *channels, **common):
        tables = [(f"[device.{name}]", keys) for name, keys in devices.items()]
        tables += [("[[channel]]", dict(zip(("from", "to"), each.split()), **common))
                   for each in channels]
        (self.folder / "t.toml").write_text("".join(
            head + "\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
            for head, keys in tables))
        return self.start(PROGRAM, "run", "t.toml", "--report", "report.json",
                          "--domain", "default")

    def report(self):
        return json.loads((self.folder / "report.json").read_text())

    def assert_says(self, output, *texts):
        for text in texts:
            self.assertIn(text, output)

    def test_64_mib_are_changed_in_place_between_two_cpp_devices(self):
        output = self.finish(self.topology(
            {"camera": {"command": [PEER, "camera"]}, "doubler": python("Doubler"),
             "checker": {"command": [PEER, "checker"]}}, "camera doubler", "doubler checker"))
        self.assert_says(output, "16777216 of 16777216 pixels are doubled",
                         "uint32 (4096, 4096) assignment destination is read-only")
        devices = self.report()["devices"]
        self.assertEqual([each["bytes_copied"] for each in devices], [0, 0, 0])
        self.assertEqual(sum(each["bytes_in"] for each in devices), 2 * ((64 << 20) + 64))

    def test_options_ports_hooks_frames_and_the_recording(self):
        options = {"frames": 3, "gain": 2, "masked": [1, 2], "on": True, "a.b": "c",
                   "table": "t.csv", "block": "4KiB", "gate": "20ms", "mode": "SUM"}
        output = self.finish(self.topology(
            {"board": python("Board", replicas=2, **options), "builder": python("Builder"),
             "pack": {"type": "compress"}, "store": {"type": "file-sink", "path": "out.tlr"}},
            "board builder", "board.log builder.log", "builder pack", "pack store"))
        self.assert_says(
            output, "2.0 [1, 2] True c t.csv 4096 0.02 sum None node() cannot be called",
            "board/0 of 2 counts 6", "board/1 of 2 counts 6", "only the thread", "device's node",
            "['connect', 'start 0', 2, 2, 2, 'run drain', 'drain', 'run stop']")
        copied = {each["name"]: each["bytes_copied"] for each in self.report()["devices"]}
        self.assertEqual((copied["board/0"], copied["builder"]), (3 * 864, 0))

        path = self.folder / "out.tlr"
        with tailrace.Recording(path) as recording:
            frames = list(recording)
        self.assertFalse(recording.cut)
        self.assertEqual([each.frame for each in frames], [0, 1, 2])
        assert_array_equal(frames[2][1].array(), np.full(100, 2), strict=True)
        sender, receiver = self.channel()
        sender.send(frames[1])
        self.assertEqual(receiver.receive()[1].array().sum(), 100)
        packed = next(tailrace.Recording(path, decompress=False))[0]
        self.assertRaisesRegex(tailrace.Error, "compressed with zstd", packed.array)

        whole = path.read_bytes()
        last_payload = whole.rindex(b"\x28\xb5\x2f\xfd")  # How zstd begins.
        path.write_bytes(whole[:last_payload])
        recording = tailrace.Recording(path)
        self.assertEqual((len(list(recording)), recording.cut), (2, True))
        path.write_bytes(whole[:last_payload] + b"spoilt" + whole[last_payload + 6:])
        recording = tailrace.Recording(path)
        self.assertEqual([next(recording).frame, next(recording).frame], [0, 1])
        self.assertRaisesRegex(tailrace.InputError, "out.tlr", next, recording)
        for wrong in ("t.toml", "absent"):
            self.assertRaisesRegex(tailrace.InputError, wrong, tailrace.Recording,
                                   self.folder / wrong)

        self.node.close()
        asked = subprocess.run([PROGRAM, "persistent", "list", "--domain=default"],
                               capture_output=True, text=True, check=False)
        self.assertIn("no run and no node", asked.stderr, "an open recording keeps no buffers")

    def test_an_option_changes_and_channels_open_at_run_time(self):
        run = self.topology({"tuned": python("Tuned", cut=1, fixed=1)})
        questions, answers = self.node.push("local://questions"), self.node.pull("local://answers")
        questions.send(b"first")
        self.assertEqual(answers.receive().array(), 1)
        for setting, status in (("cut=5", 0), ("cut=high", 2), ("fixed=2", 2)):
            self.finish(self.start(PROGRAM, "ctl", "set", f"tuned.{setting}"), status)
        questions.send(b"last")
        self.assertEqual([each.array() for each in answers], [5])
        self.finish(run)

    def test_numbered_runs_and_their_files(self):
        before = datetime.now(timezone.utc)
        run = self.topology(
            {"counter": python("Counter"),
             "store": {"type": "file-sink", "path": "r{run}_{file}.tlr", "rotate_size": "12KiB"}},
            "counter store")

        def read_until(words):
            self.assertTrue(any(words in line for line in run.stdout), words)

        def ctl(*words, status=0):
            return self.finish(self.start(PROGRAM, "ctl", *words), status)

        read_until("ctl start")
        for number in (2, 13, 14):
            if number == 13:
                self.assertIn("no beam", ctl("start", "13", status=1))
                continue
            ctl("start", str(number))
            read_until(f"sent run {number}")
            ctl("stop")
        ctl("quit")
        self.finish(run)

        files = [self.folder / f"r14_{file}.tlr" for file in range(15)]
        for named in ([self.folder / "r14_*.tlr"], [self.folder / "r14_{file}.tlr"], files[::-1]):
            with tailrace.Recording(*named) as recording:
                self.assertEqual((recording.run, recording.files, recording.stopped),
                                 (14, files, None))
                self.assertEqual([(each.frame, each.array()[-1]) for each in recording],
                                 [(frame, 14) for frame in range(14)] + [(14, 0)])
            self.assertEqual((recording.cut, recording.gaps), (False, []))
        self.assertEqual(recording.topology, (self.folder / "t.toml").read_text())
        self.assertTrue(before <= recording.started <= recording.stopped)

        recording = tailrace.Recording(files[0], files[2])
        self.assertEqual([each.frame for each in recording], [0, 2])
        self.assertEqual((recording.cut, recording.stopped), (True, None))
        self.assert_says(" ".join(recording.gaps), "1 more file before", "goes on after")
        for pattern, words in (("r*_0.tlr", "of one run"), ("r9_*.tlr", "no file matches")):
            self.assertRaisesRegex(tailrace.InputError, words, tailrace.Recording,
                                   self.folder / pattern)

    def test_the_busy_signal_and_time_windows(self):
        output = self.finish(self.topology(
            {"hits": python("Hits", memory="1MiB", frame_length=100, overlap=10),
             "builder": {"type": "builder"}, "store": {"type": "file-sink", "path": "out.tlr"}},
            "hits builder", "builder store"))
        self.assertIn("True True False [True, False]", output)
        records = [(part.frame, bool(part.flags & tailrace.OVERLAP), part.array(int).tolist())
                   for frame in tailrace.Recording(self.folder / "out.tlr")
                   for part in frame if part.nbytes]
        self.assertEqual(records, [(0, False, [50] * 30), (1, False, [195] * 30),
                                   (2, True, [195] * 30), (2, False, [250] * 30)])

    def faulty(self, status, common={}, kind="Faulty", **options):
        return self.finish(self.topology(
            {"board": {"type": "generator", "sources": 1, "frames": 6, "size": 200},
             "faulty": python(kind, **options),
             "store": {"type": "file-sink", "path": "out.tlr", "overwrite": True}},
            "board faulty", "faulty store", **common), status)

    def test_an_exception_fails_the_device_with_its_traceback(self):
        self.assert_says(self.faulty(1, fault="raise"), "Traceback", 'os.stat("/no/such/file")',
                         "FileNotFoundError: [Errno 2]")

    def test_bad_input_and_bad_options_have_no_traceback(self):
        for fault, words in (("input", "the data is bad"), ("other", "t.toml:8")):
            output = self.faulty(2, fault=fault)
            self.assertIn(words, output)
            self.assertNotIn("Traceback", output)

    def test_a_message_whose_handler_raised_comes_again(self):
        self.faulty(0, {"delivery": "at-least-once"}, fault="once", restart="on-failure")
        self.assertEqual(sorted(each.frame for each in tailrace.Recording(self.folder / "out.tlr")),
                         list(range(6)))
        self.assertEqual(self.report()["restarts"], 1)

    def test_a_part_that_was_taken_comes_again_too(self):
        self.faulty(0, {"delivery": "at-least-once"}, "Gatherer", restart="on-failure")
        [batch] = tailrace.Recording(self.folder / "out.tlr")
        self.assertEqual([part.frame for part in batch], list(range(6)))

    def test_a_device_says_how_to_run_it(self):
        self.assertIn("tailrace run", self.finish(self.start(*python("Doubler")["command"]), 2))
        self.assertRaisesRegex(tailrace.Error, "run()", tailrace.Device().no_output)

        class Eager(tailrace.Device):
            def produce(self):
                yield

        self.assertRaisesRegex(TypeError, "plain method", tailrace.run, Eager)


if __name__ == "__main__":
    main()
