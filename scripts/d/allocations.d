#!/usr/bin/env -S stratrace -s
/*
 * The bytes that each script function asks of malloc, calloc and realloc, in the target's own process.
 * usage: allocations.d (-c COMMAND | -p PID)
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

/* One of these may call another. */
pid$target::malloc:entry, pid$target::calloc:entry, pid$target::realloc:entry
/self->allocating++ == 0/
{
	@bytes[function] = sum(probefunc == "malloc" ? arg0 : probefunc == "calloc" ? arg0 * arg1 : arg1);
	@calls[function] = count();
}

pid$target::malloc:return, pid$target::calloc:return, pid$target::realloc:return
/self->allocating/
{
	self->allocating--;
}

END
{
	printf("%14s %10s  %s\n", "BYTES", "CALLS", "FUNCTION");
	printa("%@14d %@10d  %s\n", @bytes, @calls);
}
