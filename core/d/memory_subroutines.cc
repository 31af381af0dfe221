// The subroutines that deal in memory and numbers.
#include <arpa/inet.h>

#include <bit>
#include <random>

#include "d/machine.h"
#include "d/subroutine.h"

namespace stratrace::d {
namespace {

using In = const Arguments&;

uint64_t move_bytes(Memory& memory, uint64_t from, uint64_t to, uint64_t size) {
  const char* source = memory.at(from, size);
  std::memmove(memory.at(to, size, true), source, size);
  return 0;
}

uint64_t address_text(Machine& m, int64_t family, uint64_t pointer) {
  if (family != AF_INET && family != AF_INET6) throw Fault{Fault::illegal};
  char text[INET6_ADDRSTRLEN];
  const char* bytes = m.memory().at(pointer, family == AF_INET ? sizeof(in_addr) : sizeof(in6_addr));
  return m.memory().keep(inet_ntop(static_cast<int>(family), bytes, text, sizeof text));
}

uint64_t is_progeny(Machine& m, In in) {
  const Processes& processes = m.world().processes;
  const Process* process = m.firing().thread->process.get();
  for (size_t steps = 0; steps <= processes.size(); ++steps) {
    if (process->pid == in[0] || process->parent == in[0]) return 1;
    const auto parent = processes.find(process->parent);
    if (parent == processes.end()) break;
    process = parent->second.get();
  }
  return 0;
}

uint64_t random_number(Machine& /*machine*/, In /*none*/) {
  static std::minstd_rand generator{std::random_device()()};
  return generator();
}

uint64_t swap_16(Machine& /*machine*/, In in) { return std::byteswap(static_cast<uint16_t>(in[0])); }
uint64_t swap_32(Machine& /*machine*/, In in) { return std::byteswap(static_cast<uint32_t>(in[0])); }
uint64_t swap_64(Machine& /*machine*/, In in) { return std::byteswap(static_cast<uint64_t>(in[0])); }

constexpr Subroutine kMemorySubroutines[] = {
    {"alloca", "void *", "i", [](Machine& m, In in) { return m.memory().allocate(in[0]); }},
    {"bcopy", "void", "ppi", [](Machine& m, In in) { return move_bytes(m.memory(), in[0], in[1], in[2]); }},
    {"copyin", "void *", "pi", [](Machine& m, In in) { return m.memory().copy_in(in[0], in[1]); }},
    {"copyinstr", "string", "p|i",
     [](Machine& m, In in) { return m.memory().copy_string(in[0], in.integer(1, -1)); }},
    {"copyinto", "void", "pip",
     [](Machine& m, In in) {
       return move_bytes(m.memory(), m.memory().copy_in(in[0], in[1]), in[2], in[1]);
     }},
    {"htonl", "uint32_t", "i", swap_32},
    {"htonll", "uint64_t", "i", swap_64},
    {"htons", "uint16_t", "i", swap_16},
    {"inet_ntoa", "string", "p", [](Machine& m, In in) { return address_text(m, AF_INET, in[0]); }},
    {"inet_ntoa6", "string", "p", [](Machine& m, In in) { return address_text(m, AF_INET6, in[0]); }},
    {"inet_ntop", "string", "ip", [](Machine& m, In in) { return address_text(m, in.integer(0), in[1]); }},
    {"ntohl", "uint32_t", "i", swap_32},
    {"ntohll", "uint64_t", "i", swap_64},
    {"ntohs", "uint16_t", "i", swap_16},
    {"progenyof", "int", "i", is_progeny},
    {"rand", "int", "", random_number},
    {"speculation", "int", "", [](Machine& m, In) { return m.journal().new_speculation(); }},
};

}  // namespace

std::span<const Subroutine> memory_subroutines() { return kMemorySubroutines; }

}  // namespace stratrace::d
