#!/usr/bin/env -S stratrace -s
/*
 * How often each script function is called.
 * usage: callcounts.d (-c COMMAND | -p PID)
 */
#pragma D option quiet

perl*:::sub-entry, python*:::function-entry, ruby*:::method-entry
{
	@calls[probefunc] = count();
}

END
{
	printf("%12s  %s\n", "CALLS", "FUNCTION");
	printa("%@12d  %s\n", @calls);
}
