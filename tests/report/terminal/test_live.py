"""The live view, as the terminal emulator pyte shows it."""

import os
import re
import subprocess
import termios
from contextlib import contextmanager, suppress

import pyte
import pytest

from monitoring_support import CHANNELS, STAT, bytes_a_second, interval_of, series
from support import ENVIRONMENT, xeon_vm
from uncore_plugin.analysis.summary.records import Limit
from uncore_plugin.report.terminal.live import Frame, History


class Terminal:
    def __init__(self, descriptor):
        self.descriptor = descriptor
        self.screen = pyte.HistoryScreen(80, 24, history=1000)
        self._stream = pyte.ByteStream(self.screen)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display)

    @property
    def scrolled(self):
        return ["".join(line[column].data for column in range(80)).rstrip() for line in self.screen.history.top]

    def read_until(self, pattern):
        while not re.search(pattern, self.text, re.DOTALL):
            self._stream.feed(os.read(self.descriptor, 65536))
        return self.text

    def read_to_the_end(self):
        with suppress(OSError):
            self.read_until("(?!)")


@contextmanager
def on_terminal(*words, **variables):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    environment = {"PATH": ENVIRONMENT["PATH"], "TERM": "xterm", "LANG": "C.UTF-8", **variables}
    command = ["setsid", "--ctty", "uncore-trace", *STAT, *words]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        try:
            yield Terminal(ours), process
        finally:
            process.kill()
            os.close(ours)


def test_two_sockets_with_their_channels_are_redrawn_in_place():
    with on_terminal("-I", "100ms", "--per-box", "--peak", "50GB/s") as (terminal, process):
        text = terminal.read_until(r"%  [▁-█]{5}.*limit: 50.00 GB/s \(given\)")
        assert not terminal.scrolled and text.count("the interval up to") == 1 and "Simulated" in text
        assert not terminal.screen.cursor.hidden
        os.write(terminal.descriptor, b"\x03")
        terminal.read_to_the_end()
        assert process.wait() == 0 and "totals of" in "".join(terminal.scrolled) + terminal.text
    rows = re.findall(r"(package \d|imc\d) +([\d.]+) ([GM])B/s .* ([█░]{12}) +(\d+)%", text)
    expected = [
        (label, package, channels)
        for package in (0, 1)
        for label, channels in [(f"package {package}", CHANNELS), *((f"imc{n}", [n]) for n in CHANNELS)]
    ]
    for (label, number, prefix, bar, percent), (name, *place) in zip(rows, expected, strict=True):
        reads, writes = (bytes_a_second(f"memory_{way}_bytes", *place) for way in ("read", "write"))
        assert (label, float(number) * {"G": 1e9, "M": 1e6}[prefix]) == (name, pytest.approx(reads, rel=0.1))
        assert int(percent) / 100 == pytest.approx((reads + writes) / 50e9, rel=0.1, abs=0.01)
        assert bar.count("█") == pytest.approx(12 * int(percent) / 100, abs=0.6)


def test_a_commands_output_scrolls_above_the_view():
    script = "read go; seq 100; read go; echo done"
    with on_terminal("-I", "50ms", "--", "sh", "-c", script) as (terminal, process):
        terminal.read_until("limit is unknown")
        os.write(terminal.descriptor, b"\n")
        text = terminal.read_until("\n100\n.*the interval up to.*package 1.*limit is unknown")
        assert "░" not in text and "%" not in text
        os.write(terminal.descriptor, b"\n")
        terminal.read_to_the_end()
        assert process.wait() == 0 and terminal.screen.margins in (None, (0, 23))
    lines = [*terminal.scrolled, *terminal.text.splitlines()]
    assert [line for line in lines if line.isdecimal()] == [str(number) for number in range(1, 101)]
    assert "totals of" in lines[lines.index("done") + 1] and not any("interval up to" in line for line in lines)


@pytest.mark.long
@pytest.mark.parametrize(
    ("variables", "shown"), [({"TERM": "dumb"}, "The interval up to"), ({"PYTHONIOENCODING": "ascii"}, r"##\.\.")]
)
def test_simple_terminals(variables, shown):
    with on_terminal("-I", "50ms", "--peak", "50GB/s", **variables) as (terminal, _):
        assert terminal.read_until(shown).isascii()


def lines_of(*intervals, width=80, height=23):
    history = History()
    pasts = [history.add(each) for each in intervals]
    lines = Frame(intervals[-1], pasts[-1], width, ascii_only=False).lines(height)
    assert len(lines) <= height and all(line.cell_len <= width for line in lines)
    return [line.plain for line in lines]


def big_node(packages):
    rows = [
        series(f"memory_{way}_bytes", 1e10, package, f"umc{channel}")
        for way in ("read", "write")
        for package in range(packages)
        for channel in range(12)
    ]
    rows += [series("power_package_joules", 250.5, package, unit="J") for package in range(packages)]
    return interval_of(rows, limits=[Limit("node", p, 480e9, None, "nominal", 240e9, 0.5) for p in range(packages)])


def test_twelve_channels_a_socket_share_lines():
    lines = lines_of(big_node(2))
    assert "package 1   120.0 GB/s  120.0 GB/s  ██████░░░░░░  50%  250.5 W  █" in lines
    assert "".join(lines).count("20.00 GB/s") == 2 * 12


def test_packages_come_first_where_lines_are_left_out():
    lines = lines_of(big_node(8))
    assert sum(line.startswith("package") for line in lines) == 8 and "more lines" in lines[-2]
    for width, height in ((1, 1), (20, 3), (200, 4)):
        assert lines_of(big_node(8), width=width, height=height)


def test_a_gap_is_a_blank_and_names_cannot_steer_the_terminal():
    def interval(rate):
        return interval_of([series("memory_bytes", rate), series("[red]\x1b[2J\n", rate)])

    assert [line[-5:] for line in lines_of(*map(interval, (7, 0, None, 3, 7)))[2:4]] == ["█▁ ▄█"] * 2
    package, other = lines_of(interval(None))[2:4]
    assert "not counted" in package and other.startswith(r"[red]\x1b[2J\n")


@pytest.mark.long
@pytest.mark.xeon_vm
def test_power_through_linuxs_own_driver(tmp_path):
    """The emulated packages draw 100 W and 200 W."""
    script = """
        mkdir -p /dev/pts; mount -t devpts devpts /dev/pts
        uncore-trace stat --format prometheus -o out.prom -I 1min --duration 2s
        stat="uncore-trace stat -I 1s --per-box --duration 2.5s"
        TERM=xterm LANG=C.UTF-8 script -qc "stty rows 24 cols 80; $stat" /dev/null >shown </dev/null
    """
    out = xeon_vm(tmp_path, script).out
    screen = pyte.Screen(80, 24)
    shown = (out / "shown").read_bytes()
    pyte.ByteStream(screen).feed(shown[: shown.index(b"limit is unknown")])
    watts = pytest.approx([100, 200], rel=0.15)
    assert [float(found[1]) for line in screen.display if (found := re.match(r"package.* ([\d.]+) W", line))] == watts
    gauges = re.findall(r"^uncore_power_package_watts\S+ (\S+)", (out / "out.prom").read_text(), re.MULTILINE)
    assert list(map(float, gauges)) == watts
