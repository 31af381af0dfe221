"""What the tests of -p share: services that wait for a line, and attaching to them."""

import re
import signal
from pathlib import Path

from harness import PERL, PYTHON, RUBY, read_line, wait_until

# Each prints "ready N" and blocks inside wait_for_job. For each line it then calls handle, which calls marker.
SERVICES = {
    "perl": ([PERL], "service.pl", "main::", """
$| = 1;
sub marker { }
sub handle { marker(); 1 }
sub wait_for_job { print "ready $_[0]\\n"; return scalar <STDIN> }
sub serve { my $n = 0; handle() while wait_for_job(++$n); print "handled ", $n - 1, "\\n" }
serve();
"""),
    "python": ([PYTHON], "service.py", "", """
import sys
def marker(): pass
def handle(): marker()
def wait_for_job(number):
    print("ready", number, flush=True)
    return sys.stdin.readline()
def serve():
    number = 1
    while wait_for_job(number):
        handle()
        number += 1
    print("handled", number - 1)
serve()
"""),
    "ruby": ([RUBY, "--disable-gems"], "service.rb", "Object#", """
$stdout.sync = true
def marker; end
def handle = marker
def wait_for_job(number)
  puts "ready #{number}"
  $stdin.gets
end
def serve
  number = 1
  while wait_for_job(number)
    handle
    number += 1
  end
  puts "handled #{number - 1}"
end
serve
"""),
}


class Service:
    def __init__(self, workspace, *command, prefix=""):
        self.process = workspace.start(*command)
        self.pid, self.prefix = self.process.pid, prefix
        self.wait_until_ready()

    @classmethod
    def of(cls, workspace, language, *wrapper, interpreter=None):
        command, name, prefix, text = SERVICES[language]
        return cls(workspace, *wrapper, *(interpreter or command), workspace.write(name, text), prefix=prefix)

    def wait_until_ready(self):
        line = read_line(self.process.stdout)
        assert line.startswith("ready"), (line, self.process.stderr.read())
        wait_until_asleep(self.pid)

    def wait_until_all_asleep(self):
        threads = Path(f"/proc/{self.pid}/task")
        wait_until(lambda: all(status(thread.name)["State"].startswith("S") for thread in threads.iterdir()))

    def send(self, line=""):
        self.process.stdin.write(f"{line}\n")
        self.process.stdin.flush()

    def work(self):
        self.send()
        self.wait_until_ready()

    def finish(self):
        """What it prints once its input ends."""
        stdout, stderr = self.process.communicate(timeout=60)
        assert (self.process.returncode, stderr) == (0, "")
        return stdout


class Tracer:
    def __init__(self, workspace, *arguments, verb=("record", "-o", "trace"), wait=True):
        self.workspace = workspace
        self.process = workspace.start(workspace.stratrace, *verb, *map(str, arguments))
        if wait:
            self.wait_for("attached to")

    def wait_for(self, text):
        said = []
        while not said or text not in said[-1]:
            said.append(read_line(self.process.stderr))
            assert said[-1], said
        return said[-1]

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.said = self.process.communicate(timeout=60)[1]
        assert self.process.returncode == 0, self.said

    def detach(self):
        self.stop()
        return self.workspace.read()

    def kill(self):
        self.process.kill()
        self.process.wait()


def status(pid):
    return dict(re.findall(r"(?m)^(\w+):\s*(.*)$", Path(f"/proc/{pid}/status").read_text()))


def wait_until_asleep(pid):
    wait_until(lambda: status(pid)["State"].startswith("S"))


def traces_left(pid):
    """The code that differs from its file, and what is still shared with a tracer."""
    found = []
    for heading, fields in re.findall(r"(?m)^([0-9a-f]+-.*)\n((?:[A-Z].*\n)+)", Path(f"/proc/{pid}/smaps").read_text()):
        has_copy = not re.search(r"(?m)^Anonymous: +0 kB", fields)
        if (" r-xp " in heading and re.search(r"[/[]", heading) and has_copy) or "memfd:stratrace " in heading:
            found.append(heading)
    return found


def outline(trace, layer, lane=None):
    """The frames of one layer, as indented names. An inferred one ends in `?`."""
    def line(frame):
        depth = sum(outer.entry["layer"] == layer for outer in frame.stack()[:-1])
        return "  " * depth + frame.name + ("?" if frame.entry.get("inferred") else "")
    return [line(frame) for frame in trace.frames if frame.entry["layer"] == layer and lane in (None, frame.entry["lane"])]
