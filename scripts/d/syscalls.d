#!/usr/bin/env -S stratrace -s
/*
 * System calls, with their time and failures, by the script function that made them.
 * usage: syscalls.d (-c COMMAND | -p PID)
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

syscall:::entry
{
	self->began = timestamp;
}

syscall:::return
/self->began/
{
	@time[probefunc, function] = sum(timestamp - self->began);
	@calls[probefunc, function] = count();
	@failed[probefunc, function] = sum(errno != 0);
	self->began = 0;
}

END
{
	normalize(@time, 1000);
	printf("%12s %10s %10s  %-20s %s\n", "TIME(us)", "CALLS", "FAILED", "SYSCALL", "FUNCTION");
	printa("%@12d %@10d %@10d  %-20s %s\n", @time, @calls, @failed);
}
