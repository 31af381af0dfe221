"""The html, perfetto, pprof and folded exports, each read by someone else's reader."""

import html
import json
import os
import pty
import re
import runpy
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
from harness import IS_ROOT, PERL, RUBY

HOSTILE = "</script><script>document.title=1</script><img src=x onerror=document.title=2>;<!--"
APP = rf"""
use Sub::Util 'set_subname';
sub nap {{ select undef, undef, undef, 0.2; return }}
sub fib {{ my $n = shift; return $n < 2 ? $n : fib($n - 1) + fib($n - 2) }}
my $hostile = set_subname 'main::{HOSTILE}', sub {{ nap() }};
sub work {{ fib(10); nap(); $hostile->(); -e '/no/such'; return }}
work();
"""


def export(workspace, name, *options):
    result = workspace.tool("export", "--format", name, "-o", f"out.{name}", *options, "trace")
    assert result.returncode == 0, result.stderr
    return workspace.folder / f"out.{name}"


def output_of(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=120, **options).stdout


@pytest.fixture
def traced(anyone):
    anyone.trace = anyone.record(PERL, anyone.write("app.pl", APP))[1]
    return anyone


def test_folded_is_drawn_by_flamegraph_pl(traced):
    folded = export(traced, "folded")
    picture = output_of(PERL, "/usr/share/perl5/Devel/NYTProf/flamegraph.pl", folded)
    for name in ("main::work", "main::nap"):
        widths = re.findall(rf"<title>{name} \(([\d,]+) samples", picture)
        assert sum(int(width.replace(",", "")) for width in widths) == sum(
            frame.end["duration"] for frame in traced.trace.calls(f"perl:{name}"))
    leaf = ";[asleep] " if traced.trace.marked("asleep") else " "
    sleeping = "perl;main::work;main::nap;libc`select;syscall`pselect6" + leaf
    assert any(line.startswith(sleeping) for line in folded.read_text().splitlines())

    lines = export(traced, "folded", "--under", "fib").read_text().splitlines()
    assert sum(int(line.split()[-1]) for line in lines) == traced.trace.calls("perl:main::fib")[0].end["duration"]


def test_recursion_past_the_limit_keeps_its_time(user):
    _, trace = user.record(PERL, "-e", "sub down { down($_[0] - 1) if $_[0]; 1 } down(3000)", options=["--layers", "script"])
    lines = export(user, "folded", "--under", "down").read_text().splitlines()
    assert max(line.count(";") for line in lines) == 1000 and any(";[more] " in line for line in lines)
    assert sum(int(line.split()[-1]) for line in lines) == trace.frames[0].end["duration"]


def test_pprof_is_read_and_merged_by_pprof(traced):
    def top(*arguments):
        text = output_of("go", "tool", "pprof", "-top", "-nodefraction=0", *arguments)
        return {name: (int(flat), int(cum)) for flat, cum, name in
                re.findall(r"(?m)^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(.*)$", text)}

    profile = export(traced, "pprof")
    work = traced.trace.only("perl:main::work").end
    assert top("-unit=ns", profile)["main::work"][1] == work["duration"]
    assert top("-sample_index=calls", profile, profile)["main::fib"][0] == 2 * 177
    if "off_cpu" in work:
        assert top("-unit=ns", "-sample_index=cpu", profile)["main::work"][1] == work["duration"] - work["off_cpu"]


def test_perfetto_has_every_call_on_its_lanes_track(anyone, tmp_path):
    _, trace = anyone.record(RUBY, "--disable-gems", "-e", """
        def inner = Fiber.yield
        Thread.new { Fiber.new { inner }.resume; sleep 0.01 }.join
        Process.wait(fork { File.exist?("/no/such") })""")
    output_of("protoc", f"--python_out={tmp_path}", "perfetto_subset.proto", cwd=Path(__file__).parent)
    schema = runpy.run_path(tmp_path / "perfetto_subset_pb2.py")
    packets = schema["Trace"].FromString(export(anyone, "perfetto").read_bytes()).packet
    assert packets[0].sequence_flags == 1 and {packet.trusted_packet_sequence_id for packet in packets} == {1}

    names, tracks, stacks, slices, notes = {}, {}, defaultdict(list), [], set()
    for packet in packets:
        assert len(packet.UnknownFields()) == len(packet.track_event.UnknownFields()) == 0
        names.update({entry.iid: entry.name for entry in packet.interned_data.event_names})
        tracks[packet.track_descriptor.uuid] = packet.track_descriptor
        if not packet.HasField("track_event"):
            continue
        event = packet.track_event
        notes.update((note.name, note.string_value) for note in event.debug_annotations)
        if event.type == event.SLICE_BEGIN:
            stacks[event.track_uuid].append((names[event.name_iid], packet.timestamp))
        elif event.type == event.SLICE_END:
            pid = tracks[tracks[event.track_uuid].parent_uuid].process.pid
            slices.append((pid, event.track_uuid, *stacks[event.track_uuid].pop(), packet.timestamp))
    calls = [(f.entry["pid"], f.entry["lane"], f.name, f.entry["ts"], f.end["ts"]) for f in trace.frames]
    waits = [(m["pid"], m["lane"], m["name"], m["ts"] - m["duration"], m["ts"]) for m in trace.marks if "duration" in m]
    assert sorted(slices) == sorted(calls + waits) and len({call[1] for call in calls}) >= 4
    assert ("result", "-1 ENOENT") in notes


# Added to the page: it acts as a user would, and leaves what it saw in the document.
VISITOR = """<script>{
const frames = () => [...document.querySelectorAll('#graph div')];
const frame = (start) => frames().find((div) => div.title.startsWith(start));
const seen = {title: document.title, images: document.images.length};
seen.colours = ['main::work', 'libc`select', 'syscall`pselect6'].map((name) => frame(name).style.background);
seen.hostile = frame('main::<').textContent;
seen.notes = document.querySelector('#notes').textContent;
seen.cells = [...document.querySelectorAll('td')].map((cell) => cell.textContent);
const widths = () => frame('main::<').offsetWidth / document.querySelector('#graph').offsetWidth;
seen.widths = [widths()];
frame('main::<').click();
seen.widths.push(widths());
document.querySelector('#reset').click();
seen.widths.push(widths());
const search = document.querySelector('#search');
search.value = 'NAP';
search.dispatchEvent(new Event('input'));
seen.matches = frames().filter((div) => div.className === 'match').map((div) => div.textContent);
seen.matched = document.querySelector('#matched').textContent;
document.body.append(Object.assign(document.createElement('output'), {textContent: JSON.stringify(seen)}));
}</script>"""


def test_the_page_works_in_a_browser_and_names_stay_text(user, tmp_path):
    user.record(PERL, user.write("app.pl", APP))
    text = export(user, "html", "--under", "work").read_text()
    assert "default-src 'none'" in text and "Mike Bostock" in text
    (tmp_path / "page.html").write_text(text.replace("</body>", VISITOR + "</body>"))
    document = output_of(shutil.which("chromium"), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
                         "--disable-background-networking", "--disable-component-update", "--disable-sync",
                         *(["--no-sandbox"] if IS_ROOT else []), f"--user-data-dir={tmp_path}/profile", "--dump-dom",
                         (tmp_path / "page.html").as_uri())
    seen = json.loads(html.unescape(re.search(r"<output>(.*)</output>", document)[1]))
    assert seen["hostile"] == f"main::{HOSTILE}" and seen["hostile"] in seen["cells"]
    assert "calls" in seen["title"] and seen["images"] == 0
    assert "not traced: the kernel layer" in seen["notes"]
    assert len(set(seen["colours"])) == 3
    before, zoomed, reset = seen["widths"]
    assert before == reset < zoomed == 1
    assert seen["matches"] == ["main::nap"] * 2 and seen["matched"].startswith("Matched ")


def test_a_binary_format_is_not_written_to_a_terminal(user):
    user.record(PERL, "-e", "1")
    screen, terminal = pty.openpty()
    result = user.tool("export", "--format", "pprof", "trace", stdout=terminal)
    os.close(screen)
    os.close(terminal)
    assert result.returncode == 2 and "name a file with -o" in result.stderr
