// Which USDT probes the user asked for.
#pragma once

#include "probes/usdt_sites.h"
#include "support/notes.h"

namespace stratrace::probes {

// The names that a module goes by: as it was loaded first, then its file's, then for a program its argv[0].
using ModuleNames = std::vector<std::string>;

struct UsdtRequest {
  // Globs. An empty one matches anything.
  std::string provider;
  std::string module;
  std::string function;
  std::string name;
  uint16_t strings = 0;     // A bit for each argument to copy as a string, beyond those declared so.
  uint16_t blocks = 0;      // The same for those whose memory is to be copied whatever it holds.
  bool for_script = false;  // A D script has the script layer for an interpreter's call probes.

  [[nodiscard]] bool matches(const UsdtSite& site, const ModuleNames& names) const;
};

// Whether a probe of an interpreter's is one that the script layer stands for.
bool is_call_probe(std::string_view name);

// From `PROVIDER:PROBE`, or `PROVIDER:PROBE(int,string)`. Throws Error if it is neither.
UsdtRequest parse_usdt_request(std::string_view text);

struct UsdtOptions {
  bool spans = false;
  bool declared = false;  // All that were made with Stratrace, but for an interpreter's.
  std::vector<UsdtRequest> requests;
};

// A site to probe.
struct UsdtProbe {
  std::string name;  // With its provider's.
  uint64_t address;
  uint64_t semaphore;
  usdt_site site;
};

class FunctionTable;

class UsdtSelection {
 public:
  explicit UsdtSelection(UsdtOptions options = {})
      : options_(std::move(options)), matched_(options_.requests.size()) {}

  // In order of address.
  std::vector<UsdtProbe> choose(elf::ElfFile& module, const ModuleNames& names, FunctionTable& functions);
  // Reports the requests that matched nothing in the whole run.
  void note_unmatched(Notes& notes) const;

 private:
  UsdtOptions options_;
  std::vector<bool> matched_;
};

}  // namespace stratrace::probes
