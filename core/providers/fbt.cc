// fbt:::entry and return: the kernel's functions, under the traced tree's system calls.
#include <algorithm>
#include <fstream>

#include "providers/dispatcher.h"
#include "views/text_output.h"

namespace stratrace::providers {
namespace {

constexpr std::string_view kCore = "vmlinux";
constexpr std::string_view kOtherNamesOfCore[] = {"genunix", "kernel", "mach_kernel", "unix"};
constexpr uint32_t kUnlimitedDepth = 1000;

std::optional<d::ProbeName> probe_of(const d::Description& description, const std::string& module,
                                     const std::string& function, const char* name) {
  const bool renamed = module == kCore && std::ranges::count(kOtherNamesOfCore, description.module) != 0;
  d::ProbeName probe{"fbt", renamed ? description.module : module, function, name};
  return description.matches(probe) ? std::optional(std::move(probe)) : std::nullopt;
}

class Fbt : public Provider {
  struct Site {
    d::Enablings entry;
    d::Enablings exit;
  };

  [[nodiscard]] bool claims(const d::Description& description) const override {
    return !description.names_process() && d::field_matches(description.provider, "fbt") &&
           (d::field_matches(description.name, "entry") || d::field_matches(description.name, "return"));
  }

  Match match(const d::Description& description, Subject& subject) override {
    if (modules_.empty()) read_symbols();
    Match found;
    bool has_module = false;
    for (const auto& [function, module] : modules_) {
      has_module |= module == description.module;
      if (!d::field_matches(description.function, function)) continue;
      for (const char* name : {"entry", "return"}) {
        if (auto probe = probe_of(description, module, function, name))
          found.probes.push_back(std::move(*probe));
      }
    }
    const bool is_core =
        description.module.empty() || std::ranges::count(kOtherNamesOfCore, description.module) != 0;
    found.may_grow = !description.provider.empty() &&
                     (subject.is_recording || modules_.empty() || !(is_core || has_module));
    return found;
  }

  void prepare(const Request& request, session::Options& options) override {
    request.refuse_arguments(0, "ftrace gives no arguments or values");
    request.refuse_copies("kernel functions have no memory captured");
    options.syscall_layer = options.kernel_layer = true;
    options.kernel_depth = kUnlimitedDepth;
    for (uint32_t number = 0; number < SYSCALL_RULE_COUNT && request.wants_stack(); ++number)
      options.captures.stacks.syscalls.insert(number);
  }

  void event(const stitch::Event& event, d::Firing& firing) override {
    if (!firing.is_frame || event.function->layer != stitch::Layer::kernel) return;
    const Site& site = sites_.get(*event.function, [this](const stitch::Function& function) {
      const auto known = modules_.find(function.name);
      const std::string module = known == modules_.end() ? std::string(kCore) : known->second;
      const auto enabled = [&](const char* name) {
        return enablings_named(
            [&](const d::Description& description) {
              return probe_of(description, module, function.name, name);
            },
            false);
      };
      return Site{enabled("entry"), enabled("return")};
    });
    fire(event.type == stitch::EventType::entry ? site.entry : site.exit, firing);
  }

  // A line is "ADDRESS TYPE NAME", and then "\t[MODULE]" if it is not in the core. Anyone may read the names.
  void read_symbols() {
    constexpr size_t kType = 17;
    std::ifstream symbols("/proc/kallsyms");
    for (std::string line; std::getline(symbols, line);) {
      if (line.size() <= kType + 2 || (line[kType] != 't' && line[kType] != 'T')) continue;
      const size_t tab = std::min(line.find('\t'), line.size());
      std::string name = line.substr(kType + 2, tab - kType - 2);
      if (name.starts_with("__pfx_") || name.ends_with(".cold")) continue;
      modules_.emplace(std::move(name),
                       tab + 3 < line.size() ? line.substr(tab + 2, line.size() - tab - 3) : kCore);
    }
  }

  std::map<std::string, std::string> modules_;  // By function.
  views::PerFunction<Site> sites_;
};

}  // namespace

std::unique_ptr<Provider> fbt_provider() { return std::make_unique<Fbt>(); }

}  // namespace stratrace::providers
