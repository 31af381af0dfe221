# Threads made by threading, by _thread and by C, and children made by fork and by spawn.
# : scenario
# : ---
# : by_threading
# :   step *100
# : ---
# : by_thread_module
# : ---
# : by_c
# : ---
# :   by_fork
# : ---
# : by_spawn
import _thread
import ctypes
import multiprocessing
import threading


def step():
    pass


def by_threading():
    for _ in range(100):
        step()


def by_thread_module(done):
    done.set()


def by_c(_argument):
    return None


def by_fork():
    pass


def by_spawn():
    pass


def scenario():
    for method, target in (("fork", by_fork), ("spawn", by_spawn)):
        child = multiprocessing.get_context(method).Process(target=target)
        child.start()
        child.join()
        print(method, child.exitcode)
    thread = threading.Thread(target=by_threading)
    thread.start()
    thread.join()
    libc, handle = ctypes.CDLL(None), ctypes.c_ulong()
    body = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(by_c)
    libc.pthread_create(ctypes.byref(handle), None, body, None)
    libc.pthread_join(handle, None)
    done = threading.Event()
    _thread.start_new_thread(by_thread_module, (done,))
    done.wait()
    threading.Event().wait(0.05)


if __name__ == "__main__":
    scenario()
