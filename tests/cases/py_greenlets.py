# A lane for each greenlet, from the instant of the switch; the program's own switch tracer still works.
# = needs import greenlet
# : run
# :   mark
# : ---
# : worker
# :   pause
# :   mark
# : ---
# : worker (unwound)
# :   pause (unwound)
# : ---
# : worker (open)
# :   pause (open)
# = path python:pause > syscall:getppid
import os
import sys

import greenlet

hub = greenlet.getcurrent()
switches = []


def mark():
    pass


def pause():
    hub.switch()
    os.getppid()


def worker():
    pause()
    mark()


def run():
    print(greenlet.gettrace(), greenlet.settrace(lambda event, _: switches.append(event)))
    workers = [greenlet.greenlet(worker) for _ in range(3)]
    for each in workers:
        each.switch()
    mark()
    workers[0].switch()
    workers[1].throw()
    print(switches, flush=True)
    return workers


abandoned = run()
os._exit(len(sys.argv))
