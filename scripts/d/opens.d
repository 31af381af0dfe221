#!/usr/bin/env -S stratrace -s
/*
 * Each file that is opened, or fails to be, with the script function that asked.
 * usage: opens.d (-c COMMAND | -p PID)
 */
#pragma D option quiet
#pragma D option strsize=4096

BEGIN
{
	printf("%7s %4s %5s  %-32s %s\n", "PID", "FD", "ERRNO", "FUNCTION", "PATH");
}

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

syscall::open:entry, syscall::creat:entry
{
	self->path = arg0;
}

syscall::openat:entry, syscall::openat2:entry
{
	self->path = arg1;
}

syscall::open:return, syscall::creat:return, syscall::openat:return, syscall::openat2:return
/self->path/
{
	printf("%7d %4d %5d  %-32s %s\n", pid, (int)arg0, errno, function, copyinstr(self->path));
	self->path = 0;
}
