# From 3.12, calls into extension modules are reported. The built-in types' own functions are left out.
# = needs import sys; sys.monitoring
# : run
# :   posix.getppid
# :   _functools.reduce
# :     add *2
# :   collections.deque.append *2
# :   math.sqrt (unwound)
# = path python:posix.getppid > native:getppid > syscall:getppid
import collections
import functools
import math
import os


def add(left, right):
    return left + right


def run():
    os.getppid()
    queue = collections.deque()
    queue.append(functools.reduce(add, [1, 2, 3]))
    bound = queue.append
    bound(len(queue))
    try:
        math.sqrt(-1)
    except ValueError:
        print(queue)


run()
