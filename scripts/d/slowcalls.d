#!/usr/bin/env -S stratrace -s
/*
 * Each call of a script function that takes at least so many milliseconds; by default 10.
 * usage: slowcalls.d (-c COMMAND | -p PID) [MILLISECONDS]
 */
#pragma D option quiet
#pragma D option defaultargs

BEGIN
{
	least = ($1 > 0 ? $1 : 10) * 1000000LL;
	printf("%-20s %7s %10s  %s\n", "ENDED", "TID", "TIME(ms)", "FUNCTION");
}

perl*:::sub-entry, python*:::function-entry, ruby*:::method-entry
{
	self->start[++self->depth] = timestamp;
}

perl*:::sub-return, python*:::function-return, ruby*:::method-return
/self->depth > 0 && (this->elapsed = timestamp - self->start[self->depth]) >= least/
{
	printf("%-20Y %7d %10d  %s\n", walltimestamp, tid, this->elapsed / 1000000, probefunc);
}

perl*:::sub-return, python*:::function-return, ruby*:::method-return
/self->depth > 0/
{
	self->start[self->depth--] = 0;
}
