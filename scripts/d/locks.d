#!/usr/bin/env -S stratrace -s
/*
 * Time spent blocked, by script function, in the target's own process. Mutexes and read-write locks come from
 * plockstat. The interpreters build their own locks, the GIL and GVL among them, on conditions and semaphores,
 * so those waits are here too, along with idle ones.
 * usage: locks.d (-c COMMAND | -p PID)
 */
#pragma D option quiet

perl*:::sub-entry, python*:::function-entry, ruby*:::method-entry
{
	self->function[++self->depth] = probefunc;
}

perl*:::sub-return, python*:::function-return, ruby*:::method-return
/self->depth > 0/
{
	self->function[self->depth--] = 0;
}

inline string function = self->depth > 0 ? self->function[self->depth] : "(top level)";

plockstat$target:::mutex-block, plockstat$target:::rw-block,
pid$target:libc:pthread_cond_*wait:entry, pid$target:libc:sem_wait:entry,
pid$target:libc:sem_timedwait:entry, pid$target:libc:sem_clockwait:entry
{
	self->since = timestamp;
	self->lock = arg0;
}

plockstat$target:::mutex-blocked, plockstat$target:::rw-blocked,
pid$target:libc:pthread_cond_*wait:return, pid$target:libc:sem_wait:return,
pid$target:libc:sem_timedwait:return, pid$target:libc:sem_clockwait:return
/self->since/
{
	@time[self->lock, probefunc, function] = sum(timestamp - self->since);
	@waits[self->lock, probefunc, function] = count();
	self->since = 0;
	self->lock = 0;
}

END
{
	normalize(@time, 1000);
	printf("%12s %8s  %-16s %-26s %s\n", "TIME(us)", "WAITS", "LOCK", "IN", "FUNCTION");
	printa("%@12d %@8d  %-#16x %-26s %s\n", @time, @waits);
}
