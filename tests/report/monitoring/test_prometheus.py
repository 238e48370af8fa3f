"""`stat --format prometheus` and `--listen`."""

import json
import os
import re
import signal
import socket
import subprocess
import tomllib
from contextlib import suppress
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
from prometheus_client.parser import text_string_to_metric_families

from engine_support import started, wait_for
from monitoring_support import STAT, bytes_a_second, check_with_promtool, interval_of, needs_prometheus, series
from support import TESTS, UNPACKED, uncore_trace
from uncore_plugin.analysis.summary.records import Metric
from uncore_plugin.report.monitoring.prometheus import TextFile

AWKWARD = 'say "hi"\\\nthere'


def fetch(url):
    with build_opener(ProxyHandler({})).open(url, timeout=30) as response:
        return response.read().decode()


def parse(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def value_of(text, name, **labels):
    (value,) = (each.value for each in parse(text) if each.name == name and labels.items() <= each.labels.items())
    return value


def text_of(interval, tmp_path):
    return TextFile(tmp_path / "unused", force=False).encode(interval).decode()


def url_of(process):
    return next(found[1] for line in process.stderr if (found := re.search(r"serving (\S+)", line)))


def test_the_file_is_replaced_whole_and_the_port_serves_the_same(tmp_path):
    path = tmp_path / "uncore.prom"
    words = (*STAT, "-I", "20ms", "--format", "prometheus", "-o", path, "--listen", "0", "--json")
    with started(*words, stdout=subprocess.PIPE) as process:
        url = url_of(process)
        address = ("127.0.0.1", int(re.fullmatch(r"http://127\.0\.0\.1:(\d+)/metrics", url)[1]))
        with socket.create_connection(address):  # a client that hangs
            wait_for(path.exists)
            with path.open() as held:
                first = held.read()
                wait_for(lambda: path.read_text() != first)
                assert held.seek(0) == 0 and held.read() == first
            served = fetch(url)
            process.send_signal(signal.SIGTERM)
            totals = json.loads(process.communicate()[0])
    assert process.returncode == 0 and os.listdir(tmp_path) == [path.name]
    assert [each[:2] for each in parse(served)] == [each[:2] for each in parse(first)]
    assert all(each.labels["simulated"] == "true" for each in parse(served))
    last = value_of(path.read_text(), "uncore_memory_read_bytes_total", package="0")
    assert last == totals["series"][0]["total"]
    assert last / totals["series"][0]["counted_s"] == pytest.approx(bytes_a_second("memory_read_bytes", 0), rel=0.05)


def test_a_port_that_is_taken_is_refused_before_the_command(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        words = (*STAT, "--listen", taken.getsockname()[1], "--", "touch", "ran")
        assert "already in use" in uncore_trace(*words, cwd=tmp_path, status=1).stderr and not os.listdir(tmp_path)


def test_names_units_and_gaps(tmp_path):
    rows = [series(AWKWARD, 1), series("task-clock", 1, None, unit="ns"), series("reads", None, incomplete=True)]
    metrics = [Metric("power_package", "node", 1, "W", 80.0), Metric("ipc", "node", None, "", None)]
    assert [each[:3] for each in parse(text_of(interval_of(rows, metrics), tmp_path))] == [
        ("uncore_last_sample_timestamp_seconds", {}, 1.8e9),
        ("uncore_series_total", {"name": AWKWARD, "unit": "B", "package": "0"}, 7),
        ("uncore_task_clock_seconds_total", {}, pytest.approx(7e-9)),
        ("uncore_series_incomplete", {"name": "reads", "package": "0"}, 1),
        ("uncore_power_package_watts", {"package": "1"}, 80),
    ]


@pytest.mark.long
def test_only_an_earlier_output_is_replaced_without_force(tmp_path):
    words = (*STAT, "--format", "prometheus", "-o", "out", "--duration", "10ms")
    (tmp_path / "out").write_text("other 1\n")
    assert "--force" in uncore_trace(*words, cwd=tmp_path, status=1).stderr
    uncore_trace(*words, "--force", cwd=tmp_path)
    uncore_trace(*words, cwd=tmp_path)
    assert value_of((tmp_path / "out").read_text(), "uncore_memory_read_bytes_total", package="1") > 0


@pytest.mark.long
@needs_prometheus
def test_promtool_accepts_every_built_in_name_and_awkward_ones(tmp_path):
    files = [tomllib.loads(path.read_text()) for path in (TESTS.parent / "eventdb/metrics").glob("*.toml")]
    counters, derived = (
        {name: entry.get("unit", "") for file in files for name, entry in file.get(table, {}).items()}
        for table in ("series", "derived")
    )
    rows = [series(name, 1, unit=unit) for name, unit in counters.items()]
    metrics = [Metric(name, "node", 0, unit, 1.0) for name, unit in derived.items()]
    built_in = text_of(interval_of(rows, metrics), tmp_path)
    check_with_promtool(built_in)
    assert len(parse(built_in)) == 1 + len(rows) + len(metrics) and 'name="' not in built_in
    names = [AWKWARD, "camelCase", "a:b", "wait_ms", "kilobytes", "a_count", "a_total", "a_gauge", "a-b", "a_b"]
    names += ["series", "metric", "series_incomplete", "size_bits", "9", "caf\xe9", "x_bytes", "x"]
    for unit in ("", "B", "furlongs"):
        rows, metrics = [series(name, 1, unit=unit) for name in names], [Metric(n, "", 0, unit, 1.0) for n in names]
        text = text_of(interval_of(rows, metrics), tmp_path)
        check_with_promtool(text)
        assert len({(each.name, *each.labels.items()) for each in parse(text)}) == 1 + 2 * len(names)


@pytest.mark.long
@needs_prometheus
def test_a_real_prometheus_scrapes_the_port(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def query(expression):
        with suppress(OSError):
            return json.loads(fetch(f"http://{address}/api/v1/query?{urlencode({'query': expression})}"))["data"][
                "result"
            ]
        return []

    name = 'a"b\\n'
    event = f"uncore_imc/event=4,umask=2,name={name}/"
    words = (*STAT, "-M", "memory", "-e", event, "-I", "20ms", "--listen", "0", "--format", "prometheus")
    with started(*words, "-o", "out.prom", cwd=tmp_path, stdout=subprocess.DEVNULL) as process:
        job = {"job_name": "uncore", "static_configs": [{"targets": [url_of(process).split("/")[2]]}]}
        (tmp_path / "config").write_text(json.dumps({"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}))
        flags = ["--config.file=config", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
        with subprocess.Popen([UNPACKED / "usr/bin/prometheus", *flags], cwd=tmp_path) as prometheus:
            try:
                wait_for(lambda: query("count_over_time(uncore_memory_read_bytes_total[1m]) >= 10"))
                (reads,) = query('deriv(uncore_memory_read_bytes_total{package="1", simulated="true"}[1m])')
                (writes,) = query(
                    'quantile_over_time(0.5, uncore_memory_write_bandwidth_bytes_per_second{package="0"}[1m])'
                )
                (own,) = query('uncore_series_total{package="0"}')
            finally:
                prometheus.kill()
    assert float(reads["value"][1]) == pytest.approx(bytes_a_second("memory_read_bytes", 1), rel=0.1)
    assert float(writes["value"][1]) == pytest.approx(bytes_a_second("memory_write_bytes", 0), rel=0.02)
    assert own["metric"]["name"] == name
    check_with_promtool((tmp_path / "out.prom").read_text())
