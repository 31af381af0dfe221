"""What attaching costs a running program: at the time, and afterwards."""

import signal
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from measure import SETTLING_SECONDS, Command, Program, typical_laps

HERE = Path(__file__).resolve().parent
PROGRAMS: dict[str, Command] = {
    "Perl": ["/usr/bin/perl", f"{HERE}/laps.pl"],
    "Python": ["/usr/bin/python3", f"{HERE}/laps.py"],
    "Python, 50 threads": ["/usr/bin/python3", f"{HERE}/laps.py", "50"],
    "Ruby": ["/usr/bin/ruby", f"{HERE}/laps.rb"],
}


@dataclass
class Costs:
    pause: float
    first_event: float
    afterwards: float  # How many times as long its calls then take.


def first_event_delay(stratrace: str, program: Program) -> float:
    start = time.perf_counter()
    with subprocess.Popen([stratrace, "run", "-p", str(program.process.pid)], stderr=subprocess.PIPE, text=True) as tracer:
        assert tracer.stderr
        next(line for line in tracer.stderr if "[inferred]" in line)
        delay = time.perf_counter() - start
        tracer.send_signal(signal.SIGINT)
        tracer.communicate()
    return delay


def measure_once(stratrace: str, command: Command) -> Costs:
    """Each program is fresh, since the first attach to a process is the dearest."""
    busy, idle = Program(command), Program(command)
    time.sleep(SETTLING_SECONDS)
    busy.ask("gap")
    subprocess.run([stratrace, "record", "-o", "trace", "--duration", "200ms", "-p", str(busy.process.pid)], check=True,
                   capture_output=True)
    pause = busy.answer()
    after, untouched = typical_laps(busy, idle)
    costs = Costs(pause, first_event_delay(stratrace, idle), after / untouched)
    for program in busy, idle:
        program.process.communicate()
    return costs


def measure(stratrace: str, command: Command, repeats: int) -> Costs:
    runs = [measure_once(stratrace, command) for _ in range(repeats)]
    return Costs(*(statistics.median(getattr(run, field) for run in runs) for field in vars(runs[0])))
