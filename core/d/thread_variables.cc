// The built-in variables: the probe, the thread and its process, and the time.
#include <algorithm>

#include "d/machine.h"
#include "d/subroutine.h"

namespace stratrace::d {
namespace {

using In = const Arguments&;

Thread& thread(Machine& m) { return *m.firing().thread; }
const Process& process(Machine& m) { return *thread(m).process; }
const Probe& probe(Machine& m) { return *m.enabling().probe; }

// A `psinfo_t *` is a pid.
const Process& process(Machine& m, In pointer) {
  if (pointer[0] == process(m).pid) return process(m);
  const auto found = m.world().processes.find(pointer[0]);
  if (found == m.world().processes.end()) throw Fault{Fault::bad_address, pointer[0]};
  return *found->second;
}

uint64_t provider_name(Machine& m, In /*none*/) {
  if (!probe(m).of_process) return m.memory().lend(probe(m).provider);
  return m.memory().keep(probe(m).provider + std::to_string(process(m).pid));
}

uint64_t cpu_time(Machine& m, In /*none*/) {
  Thread& it = thread(m);
  const uint64_t running =
      it.running_since ? m.firing().time - std::min(m.firing().time, *it.running_since) : 0;
  // It is never 0, since scripts take that for "not set".
  return it.last_cpu_time = std::max({it.last_cpu_time, it.cpu_time + running, uint64_t{1}});
}

constexpr Subroutine kThreadVariables[] = {
    {"$target", "pid_t", "", [](Machine& m, In) -> uint64_t { return m.world().target; }, kTarget},
    {"cpu", "processorid_t", "", [](Machine& m, In) -> uint64_t { return thread(m).cpu; }, kCpu},
    {"curlwpsinfo", "lwpsinfo_t *", "", [](Machine& m, In) -> uint64_t { return thread(m).tid; }},
    {"curpsinfo", "psinfo_t *", "", [](Machine& m, In) -> uint64_t { return process(m).pid; }},
    {"epid", "uint_t", "", [](Machine& m, In) -> uint64_t { return m.enabling().id; }},
    {"errno", "int", "", [](Machine& m, In) -> uint64_t { return thread(m).error_number; }, kErrno},
    {"execname", "string", "", [](Machine& m, In) { return m.memory().lend(process(m).name); }},
    {"gid", "gid_t", "", [](Machine& m, In) -> uint64_t { return process(m).gid; }, kIdentity},
    {"id", "uint_t", "", [](Machine& m, In) -> uint64_t { return probe(m).id; }},
    {"pid", "pid_t", "", [](Machine& m, In) -> uint64_t { return process(m).pid; }},
    {"ppid", "pid_t", "", [](Machine& m, In) -> uint64_t { return process(m).parent; }, kIdentity},
    {"probefunc", "string", "", [](Machine& m, In) { return m.memory().lend(probe(m).function); }},
    {"probemod", "string", "", [](Machine& m, In) { return m.memory().lend(probe(m).module); }},
    {"probename", "string", "", [](Machine& m, In) { return m.memory().lend(probe(m).name); }},
    {"probeprov", "string", "", provider_name},
    {"tid", "id_t", "", [](Machine& m, In) -> uint64_t { return thread(m).tid; }},
    {"timestamp", "uint64_t", "", nullptr},  // It has an instruction of its own.
    {"uid", "uid_t", "", [](Machine& m, In) -> uint64_t { return process(m).uid; }, kIdentity},
    {"vtimestamp", "uint64_t", "", cpu_time, kCpuTime},
    {"walltimestamp", "int64_t", "",
     [](Machine& m, In) { return m.world().wall_clock_at_start + m.firing().time; }},

    {"lwpsinfo_t.pr_lwpid", "id_t", "p", [](Machine&, In pointer) { return pointer[0]; }},
    {"psinfo_t.pr_fname", "string", "p",
     [](Machine& m, In it) { return m.memory().lend(process(m, it).name); }},
    {"psinfo_t.pr_gid", "gid_t", "p", [](Machine& m, In it) -> uint64_t { return process(m, it).gid; },
     kIdentity},
    {"psinfo_t.pr_pid", "pid_t", "p", [](Machine&, In pointer) { return pointer[0]; }},
    {"psinfo_t.pr_ppid", "pid_t", "p", [](Machine& m, In it) -> uint64_t { return process(m, it).parent; },
     kIdentity},
    {"psinfo_t.pr_psargs", "string", "p",
     [](Machine& m, In it) { return m.memory().lend(process(m, it).arguments); }},
    {"psinfo_t.pr_uid", "uid_t", "p", [](Machine& m, In it) -> uint64_t { return process(m, it).uid; },
     kIdentity},
};

}  // namespace

std::span<const Subroutine> thread_variables() { return kThreadVariables; }

}  // namespace stratrace::d
