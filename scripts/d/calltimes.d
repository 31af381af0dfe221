#!/usr/bin/env -S stratrace -s
/*
 * Each script function's elapsed time, with and without that of the functions it calls. Recursion counts once.
 * usage: calltimes.d (-c COMMAND | -p PID)
 */
#pragma D option quiet

perl*:::sub-entry, python*:::function-entry, ruby*:::method-entry
{
	self->start[++self->depth] = timestamp;
	self->open[probefunc]++;
}

perl*:::sub-return, python*:::function-return, ruby*:::method-return
/self->depth > 0/
{
	this->elapsed = timestamp - self->start[self->depth];
	@own[probefunc] = sum(this->elapsed - self->in_callees[self->depth]);
	@total[probefunc] = sum(--self->open[probefunc] == 0 ? this->elapsed : 0);
	@calls[probefunc] = count();
	self->start[self->depth] = 0;
	self->in_callees[self->depth--] = 0;
	self->in_callees[self->depth] += self->depth > 0 ? this->elapsed : 0;
}

END
{
	normalize(@own, 1000);
	normalize(@total, 1000);
	printf("%12s %12s %12s  %s\n", "SELF(us)", "TOTAL(us)", "CALLS", "FUNCTION");
	printa("%@12d %@12d %@12d  %s\n", @own, @total, @calls);
}
