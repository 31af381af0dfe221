// fbt:::entry and return: the kernel's functions, under the traced tree's system calls.
#include <algorithm>
#include <fstream>

#include "providers/dispatcher.h"
#include "views/text_output.h"

namespace stratrace::providers {
namespace {

const std::string kCore = "vmlinux";
constexpr std::string_view kOtherNamesOfCore[] = {"genunix", "kernel", "mach_kernel", "unix"};
constexpr uint32_t kUnlimitedDepth = 1000;
constexpr size_t kMostNamed = 1000;  // Naming all the kernel's probes takes a third of a second.

bool renames_core(const d::Description& description, const std::string& module) {
  return module == kCore && std::ranges::contains(kOtherNamesOfCore, description.module);
}

bool is_of_module(const d::Description& description, const std::string& module) {
  return renames_core(description, module) || d::field_matches(description.module, module);
}

d::ProbeName probe_of(const d::Description& description, const std::string& module, std::string_view function,
                      const char* name) {
  return {"fbt", renames_core(description, module) ? description.module : module, std::string(function),
          name};
}

class Fbt : public Provider {
  [[nodiscard]] bool claims(const d::Description& description) const override {
    return !description.names_process() && d::field_matches(description.provider, "fbt") &&
           (d::field_matches(description.name, "entry") || d::field_matches(description.name, "return"));
  }

  Match match(const d::Description& description, Subject& subject) override {
    if (!has_read_) read_symbols();
    Match found;
    const auto add = [&](std::string_view function, const std::string& module) {
      if (!d::field_matches(description.function, function) || !is_of_module(description, module)) return;
      for (const char* name : {"entry", "return"}) {
        if (!d::field_matches(description.name, name)) continue;
        if (found.probes.size() >= kMostNamed && !subject.is_listed) {
          ++found.unnamed;
        } else {
          found.probes.push_back(probe_of(description, module, function, name));
        }
      }
    };
    for (const std::string& function : core_) add(function, kCore);
    bool has_module = is_of_module(description, kCore);
    for (const auto& [function, module] : modules_) {
      has_module |= module == description.module;
      add(function, module);
    }
    found.may_grow = !description.provider.empty() && (subject.is_recording || core_.empty() || !has_module);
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
    const EntryAndExit& site = sites_.get(*event.function, [this](const stitch::Function& function) {
      const auto known = modules_.find(function.name);
      const std::string module = known == modules_.end() ? kCore : known->second;
      const auto enabled = [&](const char* name) {
        return enablings_named(
            [&](const d::Description& description) {
              const d::ProbeName probe = probe_of(description, module, function.name, name);
              return description.matches(probe) ? std::optional(probe) : std::nullopt;
            },
            false);
      };
      return EntryAndExit{enabled("entry"), enabled("return")};
    });
    fire(event.type == stitch::EventType::entry ? site.entry : site.exit, firing);
  }

  // A line is "ADDRESS TYPE NAME", and then "\t[MODULE]" if it is not in the core. Anyone may read the names.
  void read_symbols() {
    constexpr size_t kType = 17;
    has_read_ = true;
    std::ifstream symbols("/proc/kallsyms");
    for (std::string line; std::getline(symbols, line);) {
      if (line.size() <= kType + 2 || (line[kType] != 't' && line[kType] != 'T')) continue;
      const size_t tab = std::min(line.find('\t'), line.size());
      std::string name = line.substr(kType + 2, tab - kType - 2);
      if (name.starts_with("__pfx_") || name.ends_with(".cold")) continue;
      if (tab + 3 < line.size()) {
        modules_.emplace(std::move(name), line.substr(tab + 2, line.size() - tab - 3));
      } else {
        core_.push_back(std::move(name));
      }
    }
  }

  bool has_read_ = false;
  std::vector<std::string> core_;
  std::map<std::string, std::string> modules_;  // Of the other functions.
  views::PerFunction<EntryAndExit> sites_;
};

}  // namespace

std::unique_ptr<Provider> fbt_provider() { return std::make_unique<Fbt>(); }

}  // namespace stratrace::providers
