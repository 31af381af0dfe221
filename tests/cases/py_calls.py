# Functions, methods and special methods, also once their call sites are hot and specialised.
# : run
# :   measure *300
# :   lookup *300
# :   late_lookup *300
# :   setup *300
# :   failing (unwound)
# :     deeper (unwound)
# :   first
# :   second
# :   first
# :   second
# :   größe
# = path python:run > native:write > syscall:write
import os


def measure(self):
    return 1


def lookup(self, key):
    return key


def late_lookup(self, key):
    return key


def setup(self):
    pass


def deeper():
    raise KeyError


def failing():
    deeper()


def größe():
    pass


class Box:
    size = property(measure)
    __getitem__ = lookup
    __init__ = setup


def run():
    box = Box.__new__(Box)
    for _ in range(300):
        box.size
    for index in range(600):
        if index == 300:
            Box.__getitem__ = late_lookup
        box[index]
    for _ in range(300):
        Box()
    try:
        failing()
    except KeyError:
        os.write(1, b"caught\n")
    # Each code object is freed before the next is made, most likely at the same address.
    for name in ("first", "second") * 2:
        names = {}
        exec(f"def {name}(): pass", names)
        names.pop(name)()
    größe()


run()
