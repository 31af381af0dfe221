#include "providers/recorded.h"

#include <fmt/core.h>

#include <algorithm>

#include "probes/prototypes.h"
#include "support/text.h"
#include "wire/glob.h"
#include "wire/signature.h"
#include "wire/usdt_notes.h"

namespace stratrace::providers {
namespace {

using Strings = std::vector<std::string>;

// One thing that is captured: "capture=WHAT@GLOB" in a plan.
struct Capture {
  std::string what;
  std::string glob;
  std::string in_words;
  bool is_usual = false;  // Every recording of its layer has it.
};

std::string text_of(const wire::Operand& operand, const wire::CopyList& list) {
  const bool is_copied = operand.base == wire::Operand::Base::copied;
  return fmt::format("{}.{}.{}{:+}", wire::id(operand.base),
                     is_copied ? "(" + text_of(list.rules[operand.index].address, list) + ")"
                               : std::to_string(operand.index),
                     operand.at, operand.plus);
}

std::string text_of(const capture_rule& rule) {
  return fmt::format("{},{},{},{}", rule.argument, rule.shape, rule.at_return, rule.most);
}

std::pair<std::string_view, std::string_view> halves_of(std::string_view glob) {
  return {glob.substr(0, glob.find(':')), glob.substr(glob.find(':') + 1)};
}

// Whether a glob is sure to mean one of libc's public functions.
bool is_of_libc(std::string_view glob) {
  const auto [module, function] = halves_of(glob);
  return (module == "libc" || module == "*") && !probes::libc_signature(function).empty();
}

constexpr char kDeclaredProbes[] = "usdt-declared";

// With `has_declared`, any provider but an interpreter's is taken to be one that was declared with Stratrace.
std::vector<Capture> usdt_captures(const probes::UsdtOptions& usdt, bool has_declared) {
  std::vector<Capture> all;
  if (usdt.declared) all.push_back({kDeclaredProbes, "", "USDT probes"});
  for (const probes::UsdtRequest& request : usdt.requests) {
    const auto or_any = [](const std::string& glob) { return glob.empty() ? "*" : wire::name_in_d(glob); };
    const std::string glob = fmt::format("{}:{}", or_any(request.provider), or_any(request.name));
    const std::string what = fmt::format("usdt,{},{}", request.module, request.function);
    const bool usual = has_declared && request.provider != "python" && request.provider != "ruby";
    all.push_back({what, glob, "the USDT probes " + glob, usual});
    for (size_t index = 0; index < USDT_MAX_ARGUMENTS; ++index) {
      const std::string in_words = fmt::format("what arg{} of {} points to", index, glob);
      if ((request.strings >> index & 1) != 0)
        all.push_back({fmt::format("{},string{}", what, index), glob, in_words, usual});
      if ((request.blocks >> index & 1) != 0)
        all.push_back({fmt::format("{},block{}", what, index), glob, in_words});
    }
  }
  return all;
}

std::vector<Capture> captures_of(const session::Options& options, bool has_declared_probes = false) {
  std::vector<Capture> all = usdt_captures(options.captures.usdt, has_declared_probes);
  const wire::ContextWanted& context = options.captures.context;
  if (context.cpu) all.push_back({"cpu", "", "the variable cpu"});
  if (context.cpu_time) all.push_back({"cpu-time", "", "vtimestamp"});
  if (context.identity) all.push_back({"identity", "", "uid, gid and ppid"});
  if (context.script_line)
    all.push_back({"script-line", "", "the lines that Ruby calls C methods from and returns at"});
  for (const probes::NativeCapture& native : options.captures.native) {
    const auto [module, function] = halves_of(native.glob);
    const bool may_be_libc = wire::glob_matches(module, "libc") || wire::glob_matches(module, "libc.so.6");
    const bool is_glob = function.find_first_of("*?[") != std::string_view::npos;
    const size_t usual = !may_be_libc ? wire::kArgumentRegisters
                         : is_glob    ? 0
                                      : wire::captured_arguments(probes::libc_signature(function));
    for (size_t index = 0; index < native.arguments; ++index)
      all.push_back({fmt::format("arg{}", index), native.glob, fmt::format("arg{} of {}", index, native.glob),
                     index < usual});
    const wire::CopyList& list = native.copies;
    for (const wire::CopyRule& rule : std::span(list.rules, list.count)) {
      all.push_back({fmt::format("copy,{:d},{:d},{},{}", list.at_return, rule.is_string,
                                 text_of(rule.address, list), text_of(rule.size, list)),
                     native.glob, "the memory that it reads at " + native.glob});
    }
  }
  const auto usual = syscalls::capture_rules({});
  for (const auto& [number, rules] : options.detail.rules) {
    for (const capture_rule& rule : rules) {
      const auto is_same = [&](const capture_rule& other) { return text_of(other) == text_of(rule); };
      all.push_back({fmt::format("syscall,{},{}", number, text_of(rule)), "",
                     fmt::format("what arg{} of the system call {} points to", rule.argument,
                                 syscalls::name_of(number)),
                     std::ranges::any_of(usual[number].captures, is_same)});
    }
  }
  return all;
}

bool covers(std::string_view recorded, std::string_view needed) {
  if (recorded == needed) return true;
  const auto [module, function] = halves_of(recorded);
  const auto [needed_module, needed_function] = halves_of(needed);
  const bool has_module = wire::glob_matches(module_stem(module), needed_module) ||
                          (is_of_libc(needed) && wire::glob_matches(module_stem(module), "libc"));
  return has_module && wire::glob_matches(function, needed_function);
}

}  // namespace

Strings describe_captures(const session::Options& options) {
  Strings settings;
  for (const Capture& capture : captures_of(options)) {
    const std::string setting = capture.what + "@" + capture.glob;
    if (!std::ranges::contains(settings, setting)) settings.push_back(setting);
  }
  return settings;
}

std::optional<std::string> first_missing(const session::Options& needed, const Strings& settings) {
  const auto has = [&](const char* setting) { return std::ranges::contains(settings, setting); };
  const auto any = [&](const std::string& key, const auto& test) {
    return std::ranges::any_of(
        settings, [&](std::string_view it) { return it.starts_with(key) && test(it.substr(key.size())); });
  };
  const auto anything = [](std::string_view) { return true; };
  if (needed.script_layer && !has("script=1")) return "the script layer";
  if (needed.script_layer && (any("script-glob=", anything) || any("skip-glob=", anything)))
    return "the script functions that --script or --skip left out";
  if (needed.syscall_layer && !has("syscalls=kernel") && !has("syscalls=inline")) return "system calls";
  if (needed.kernel_depth != 0 && has("kernel-depth=0")) return "kernel functions";
  if (needed.kernel_layer && !has("kernel=1")) return "the kernel layer";
  const auto copies = [](const probes::NativeCapture& native) { return native.copies.count != 0; };
  const auto reads_memory = [](const probes::UsdtRequest& usdt) { return (usdt.strings | usdt.blocks) != 0; };
  if (has("no-strings=1") &&
      (!needed.detail.rules.empty() || std::ranges::any_of(needed.captures.native, copies) ||
       std::ranges::any_of(needed.captures.usdt.requests, reads_memory)))
    return "the memory that --no-strings left out";
  const bool has_default_set = has("native=1") && !any("native-glob=", anything);
  for (const std::string& glob : needed.native_globs) {
    const bool in_default_set =
        has_default_set && is_of_libc(glob) && probes::in_default_set(halves_of(glob).second);
    if (!in_default_set &&
        !any("native-glob=", [&](std::string_view recorded) { return covers(recorded, glob); }))
      return "the native functions " + glob;
  }
  for (const Capture& capture :
       captures_of(needed, any(fmt::format("capture={}@", kDeclaredProbes), anything))) {
    const auto is_covered = [&](std::string_view recorded) { return covers(recorded, capture.glob); };
    if (!capture.is_usual && !any("capture=" + capture.what + "@", is_covered)) return capture.in_words;
  }
  return std::nullopt;
}

}  // namespace stratrace::providers
