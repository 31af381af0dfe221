# Each resume is an entry, and making a generator is not.
# : run
# :   mark
# :   relay (suspended)
# :     source (suspended)
# :   relay
# :     source
# :   careful (suspended)
# :   careful (unwound)
# :     mark
# :   consume
# :     ticker (suspended)
# :     ticker


def mark():
    pass


def source():
    yield 1


def relay():
    yield from source()


def careful():
    try:
        yield
    finally:
        mark()


async def ticker():
    yield 1


async def consume():
    return [tick async for tick in ticker()]


def run():
    chain = relay()
    mark()
    print(list(chain))
    guarded = careful()
    next(guarded)
    try:
        guarded.throw(ValueError("stop"))
    except ValueError as error:
        print(error)
    try:
        consume().send(None)
    except StopIteration as done:
        print(done.value)


run()
