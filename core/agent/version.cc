#include "wire/version.h"

#include <elf.h>

namespace stratrace::agent {
namespace {

struct VersionNote {
  Elf64_Nhdr header{sizeof wire::kVersionOwner, sizeof STRATRACE_VERSION, wire::kProtocolVersion};
  char owner[sizeof wire::kVersionOwner] = "stratrace";
  alignas(4) char version[sizeof STRATRACE_VERSION] = STRATRACE_VERSION;
};

[[gnu::used, gnu::section(".note.stratrace.version"), gnu::aligned(4)]] constexpr VersionNote kNote;

}  // namespace
}  // namespace stratrace::agent
