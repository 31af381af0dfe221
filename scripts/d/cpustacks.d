#!/usr/bin/env -S stratrace -s
/*
 * The stacks in which the most CPU time is spent, script and native frames together. It needs root.
 * usage: cpustacks.d (-c COMMAND | -p PID)
 */
#pragma D option quiet

profile-997
{
	@samples[ustack()] = count();
}

END
{
	trunc(@samples, 20);
}
