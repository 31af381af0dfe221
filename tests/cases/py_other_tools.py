# The program's own profiler, tracer and collection callbacks work, and it finds nothing of the tracer's.
# : run
# :   work *4
# :   farewell
# :   work
# = path python:run > python:garbage collection > python:farewell
import sys

print(sorted(set(sys.modules) & {"gc", "greenlet"}), sys.getprofile(), sys.gettrace())


def work():
    return 1


def farewell(_self):
    print("collected")


def run(gc, profiler):
    profiler.runcall(work)
    print([entry.callcount for entry in profiler.getstats() if entry.code is work.__code__])

    events = []

    def trace(frame, event, _argument):
        events.append(event)
        return trace

    sys.settrace(trace)
    work()
    sys.settrace(None)
    sys.setprofile(None)
    print(events)
    work()

    if hasattr(sys, "monitoring"):
        for tool in range(5):
            sys.monitoring.use_tool_id(tool, "mine")
    work()

    print(gc.callbacks)
    gc.callbacks.append(lambda phase, _info: print(phase))
    cycle = type("Cycle", (), {"__del__": farewell})()
    cycle.itself = cycle
    del cycle
    gc.collect()
    gc.callbacks.clear()
    work()


def main():
    import gc
    gc.disable()
    import cProfile
    run(gc, cProfile.Profile())
    sys.stdout.flush()
    __import__("os")._exit(0)


main()
