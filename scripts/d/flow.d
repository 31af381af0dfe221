#!/usr/bin/env -S stratrace -s
/*
 * Each script function as it is entered and left, indented, with its time.
 * usage: flow.d (-c COMMAND | -p PID)
 */
#pragma D option quiet

perl*:::sub-entry, python*:::function-entry, ruby*:::method-entry
{
	printf("%7d %*s-> %s\n", tid, self->depth * 2, "", probefunc);
	self->start[++self->depth] = timestamp;
}

perl*:::sub-return, python*:::function-return, ruby*:::method-return
/self->depth > 0/
{
	this->elapsed = timestamp - self->start[self->depth];
	self->start[self->depth--] = 0;
	printf("%7d %*s<- %s  %d us\n", tid, self->depth * 2, "", probefunc, this->elapsed / 1000);
}
