// libtracefs's and libtraceevent's headers, made fit for C++.
#pragma once

// An inline function there passes an int for an enum. Nothing here uses histograms.
#define tracefs_hist_command(instance, histogram, command) tracefs_hist_command_unused(instance, histogram)
extern "C" {
#include <kbuffer.h>
#include <tracefs.h>
}
#undef tracefs_hist_command
