"""`tailrace run --web`. Each function whose name has no leading underscore is a test."""

import gzip
import html
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

from watching import (BY_FRAME, ENDLESS, Run, by_name, chain, channel, device, eventually, main,
                      sink, words, write)

_MARKUP = '<b>"x"</b>'


def _get(port, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    return response.status, response.headers, response.read()


def _news(port, condition):
    while not condition(news := json.loads(_get(port, "/news")[2])):
        time.sleep(0.1)
    return news


def _server_of(run):
    process = run.job.process.pid
    for child in Path(f"/proc/{process}/task/{process}/children").read_text().split():
        if Path(f"/proc/{child}/comm").read_text() == "tailrace-web\n":
            return int(child)
    raise AssertionError("there is no server")


def _trickle():
    write(device("gen", "generator", ENDLESS + "rate = 20"), sink(), chain("gen", "store"))


def _browse(port):
    """The document once its script has run, and all that the browser's console has said."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    assert browser, "there is no chromium on the PATH"
    ended = subprocess.run(
        [browser, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
         "--disable-background-networking", "--disable-component-update", "--disable-sync",
         *(["--no-sandbox"] if os.geteuid() == 0 else []), f"--user-data-dir={os.getcwd()}/browser",
         "--enable-logging=stderr", "--window-size=1400,1000", "--virtual-time-budget=500",
         "--dump-dom", f"http://127.0.0.1:{port}/"],
        capture_output=True, text=True, check=True, env={**os.environ, "HOME": os.getcwd()})
    body = re.sub(r"<(script|style)>.*?</\1>", "", ended.stdout, flags=re.DOTALL)
    return body, [line for line in ended.stderr.splitlines() if ":CONSOLE" in line]


def the_page_and_the_metrics_show_the_run_and_others_words_as_text(lab):
    write(f"[device.'{_MARKUP}']\ntype = 'relay'\n")
    job = lab.start(words(lab))
    assert job.wait() == 2 and f"'{_MARKUP}' cannot name a device" in job.errors(), job

    # In a cluster, even of one, what devices print goes to the log.
    socket.sethostname(_MARKUP)
    says = r"<img src=x onerror=alert(1)></script>\033[2J\377\302\233 é"
    talker = ["sh", "-c", f"printf '{says}\\n'; exec {lab.device} crash"]
    write(device("gen", "generator",
                 "frames = 1000000000; sources = 2; size = 4096; replicas = 2; memory = '256KiB'"),
          device("builder", "builder", "replicas = 3; sources = [0, 1, 7]; timeout = '50ms'"),
          device("slow", "relay", "delay = '10ms'"), sink(),
          device("talker", talker,
                 "frame = 0; times = 1; how = 'kill'; tally = 'tally'; restart = 'on-failure'"),
          channel("gen", "builder", BY_FRAME, "window = '16KiB'"),
          chain("builder", "slow", "talker", "store",
                keys="window = '16KiB'\ndelivery = 'at-least-once'"))
    os.environ["TAILRACE_KEY_FILE"] = "/run/key"
    run = Run(lab, "--web=127.0.0.1:0", "--join=127.0.0.1:7500", "--hosts=1")
    port = run.port()
    news = _news(port, lambda news: news["status"]["restarts"] == 1 and news["status"]["missing"]
                 and by_name(news["status"])["store"]["messages_in"] > 0
                 and len(news["history"]) >= 3)
    shown = rf"[{_MARKUP}] talker: <img src=x onerror=alert(1)></script>\x1b[2J\xff\xc2\x9b é"
    assert shown in [line["text"] for line in news["log"]] and shown in run.job.output()
    assert _MARKUP in run.call("top", "--count=1").stdout and _MARKUP in run.call("status").stdout
    later = json.loads(_get(port, f"/news?after={news['history'][1]['number']}")[2])
    assert later["history"][0] == news["history"][2]

    metrics = _get(port, "/metrics")[2].decode()
    checked = subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True,
                             capture_output=True, check=False)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, ""), checked
    for line in ('tailrace_device_restarts_total{device="talker",replica="0",'
                 r'host="<b>\"x\"</b>"} 1',
                 'tailrace_source_missing_frames_total{device="builder",source="7"}',
                 'tailrace_channel_latency_seconds_bucket{from="slow.out",to="talker.in",'
                 'le="+Inf"}',
                 'tailrace_channel_blocked_seconds_total{from="builder.out",to="slow.in"}'):
        assert "\n" + line in metrics, line

    body, console = _browse(port)
    assert console == []
    texts = [html.unescape(text) for text in re.findall(r">([^<]+)<", body)]
    assert shown in texts and "<img" not in body and '"x"</b>' not in body
    assert any(text.startswith(f"slow on {_MARKUP}: ") for text in texts)
    assert any(text.startswith("Bottleneck: ") for text in texts)
    assert {"×3", "source 7", "↻1", "builder → slow"} <= set(texts)
    assert body.count('class="device"') == 5
    assert re.search(r'class="trace s0" d="M[^"]*L[^"]*L', body), "a fresh page has the history"
    assert not re.search(r"\b(src|href)=\"", body)
    assert by_name(run.end(drain=False))["slow"]["host"] == _MARKUP


def it_listens_only_where_it_is_told(lab):
    _trickle()
    for address, complaint in (
            ("8080", "say where to listen, as in 127.0.0.1:8080"), (":8080", "say where to listen"),
            ("", "expected HOST:PORT"), ("127.0.0.1", "expected HOST:PORT"),
            ("::1:80", "expected HOST:PORT"), ("127.0.0.1:65536", "the port")):
        job = lab.start(words(lab, "--web", address))
        assert job.wait() == 2 and complaint in job.errors(), job

    run = Run(lab, "--web=127.0.0.1:0")
    port = run.port()
    listening = subprocess.check_output(["ss", "-Hltn"], text=True).splitlines()
    assert [line.split()[3] for line in listening] == [f"127.0.0.1:{port}"]
    job = lab.start([lab.tailrace, "run", "t.toml", f"--web=127.0.0.1:{port}"])
    assert job.wait() == 2 and "Address already in use" in job.errors(), job

    for name, status in (("localhost", 200), ("127.0.0.1:1234", 200), ("[::1]:80", 200),
                         ("elsewhere.invalid", 403), (f"127.0.0.1.invalid:{port}", 403), ("", 403)):
        assert [_get(port, path, Host=name)[0] for path in ("/", "/metrics")] == [status] * 2, name
    for method, status in (("HEAD", 200), ("POST", 405), ("DELETE", 405)):
        assert _get(port, "/status", method)[0] == status
    assert _get(port, "/../t.toml")[0] == 404
    _, headers, page = _get(port, "/", Range="bytes=5-1000000", **{"Accept-Encoding": "br, gzip"})
    assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'sha256-")
    assert b"innerHTML" not in gzip.decompress(page)

    # A run that is killed takes its server with it.
    server = _server_of(run)
    run.job.signal(signal.SIGKILL)
    eventually(lambda: not Path(f"/proc/{server}").exists())


def stuck_clients_hold_up_neither_the_others_nor_the_run(lab):
    _trickle()
    run = Run(lab, "--web=127.0.0.1:0")
    port = run.port()
    stuck = [socket.create_connection(("127.0.0.1", port)) for _ in range(100)]
    for client in stuck[-10:]:
        client.sendall(b"GET / HTTP/1.1\r\nHost: loc")
    _news(port, lambda news: by_name(news["status"])["store"]["messages_in"] > 0)
    assert stuck[0].recv(1) == b""

    os.kill(_server_of(run), signal.SIGSTOP)
    seen = by_name(run.started())["store"]["messages_in"]
    run.until(lambda status: by_name(status)["store"]["messages_in"] > seen)
    run.end()

    run = Run(lab, f"--web=127.0.0.1:{port}")
    assert run.port() == port
    os.kill(_server_of(run), signal.SIGKILL)
    run.job.await_text("warning: going on without the page, whose server was killed by SIGKILL")
    run.started()
    run.end()


if __name__ == "__main__":
    main(globals())
