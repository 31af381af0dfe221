# = needs import gevent
# : job
# :   nap *2
# : ---
# : job
# :   nap *2
import gevent


def nap():
    gevent.sleep(0.001)


def job():
    nap()
    nap()


gevent.joinall([gevent.spawn(job), gevent.spawn(job)])
