// The probes of Perl, Python and Ruby, with the arguments that each interpreter's own DTrace build gives
// them.
#include <algorithm>

#include "providers/dispatcher.h"
#include "recording/block.h"
#include "views/text_output.h"
#include "wire/script_names.h"

namespace stratrace::providers {
namespace {

using stitch::Layer;

// A pair of probes, `stem`-entry and `stem`-return.
struct Family {
  const char* provider;
  const char* stem;
  Layer layer;
  // A letter for each: the function's `n`ame without its `o`wner, its `f`ile, or its `l`ine.
  std::string_view arguments;
  bool for_script_code = true;
  bool for_c_code = true;
  // Another spelling of an earlier row. It is left out if a glob matches both.
  bool is_alias = false;
};

constexpr Family kFamilies[] = {
    {"perl", "sub", Layer::perl, "nflo"},
    {"perl_dtrace", "function", Layer::perl, "nfl", true, true, true},
    {"perl_dtrace_execute", "function", Layer::perl, "nfl", true, true, true},
    {"python", "function", Layer::python, "fnl", true, false},
    {"ruby", "method", Layer::ruby, "onfl", true, false},
    {"ruby", "cmethod", Layer::ruby, "onfl", false, true},
    {"ruby", "function", Layer::ruby, "onfl", true, true, true},
};

constexpr size_t kRubyFile = 2;
constexpr size_t kRubyLine = 3;

constexpr const char* kModules[] = {"perl", "python", "ruby"};

d::ProbeName probe_of(const Family& family, std::string function, bool entry) {
  return {family.provider, kModules[wire::id(family.layer)], std::move(function),
          fmt::format("{}-{}", family.stem, entry ? "entry" : "return")};
}

// The functions are not known yet, so this looks only at the other three fields.
bool is_described(const d::Description& description, const Family& family, bool entry) {
  const auto fits = [&](const Family& other) {
    const d::ProbeName probe = probe_of(other, "", entry);
    const bool has_provider = description.provider.empty() ? d::is_literal(description.name)
                                                           : names_provider(description, other.provider);
    return other.layer == family.layer && has_provider &&
           d::field_matches(description.module, probe.module) &&
           d::field_matches(description.name, probe.name);
  };
  return fits(family) && !(family.is_alias && std::any_of(kFamilies, &family, fits));
}

class Interpreters : public Provider {
  struct Site : EntryAndExit {
    std::vector<uint64_t> arguments;
  };

  static const Family* first_family(const d::Description& description) {
    const Family* found = std::ranges::find_if(kFamilies, [&](const Family& family) {
      return is_described(description, family, true) || is_described(description, family, false);
    });
    return found == std::end(kFamilies) ? nullptr : found;
  }

  [[nodiscard]] bool claims(const d::Description& description) const override {
    return first_family(description) != nullptr;
  }

  Match match(const d::Description& description, Subject& /*subject*/) override {
    Match found{.of_process = true};
    for (const Family& family : kFamilies) {
      for (const bool entry : {true, false}) {
        if (is_described(description, family, entry))
          found.probes.push_back(probe_of(family, description.function, entry));
      }
    }
    return found;
  }

  [[nodiscard]] d::ArgumentType argument_type(const d::Description& description,
                                              size_t index) const override {
    const Family* family = first_family(description);
    if (family == nullptr || index >= family->arguments.size()) return d::ArgumentType::int64;
    return family->arguments[index] == 'l' ? d::ArgumentType::int32 : d::ArgumentType::lasting_string;
  }

  void prepare(const Request& request, session::Options& options) override {
    request.refuse_copies("only its names and its file are strings");
    options.script_layer = true;
    if (const std::string& name = request.description.function; request.wants_stack())
      options.captures.stacks.script_globs.insert({name.empty() ? "*" : name, "*[:.#]" + name});
    for (const Family& family : kFamilies) {
      const bool returns = is_described(request.description, family, false);
      if (family.layer != Layer::ruby || !(returns || is_described(request.description, family, true)))
        continue;
      options.ruby.c_methods |= family.for_c_code;
      const uint32_t located = family.for_c_code ? 1 << kRubyFile | 1 << kRubyLine
                               : returns         ? 1 << kRubyLine
                                                 : 0;
      options.captures.context.script_line |= (request.demands.arguments & located) != 0;
    }
  }

  void record(const recording::Record& record, d::Firing& firing) override {
    if (record.kind == wire::Kind::mark && record.id == wire::id(wire::Mark::script_line))
      places_[firing.thread->tid] = {machine_->memory().make_lasting(record.bytes), record.word(0)};
    if (record.kind == wire::Kind::thread_end) places_.erase(firing.thread->tid);
  }

  // Ruby's probes say where the program is: for a C method, that is in its caller.
  std::span<const uint64_t> located(const stitch::Event& event, std::span<const uint64_t> arguments) {
    const auto place = places_.find(event.tid);
    if (event.function->layer != Layer::ruby || place == places_.end()) return arguments;
    const auto [file, line] = place->second;
    const bool is_own = file == arguments[kRubyFile] && event.type == stitch::EventType::end;
    if (!is_own && !event.function->file.empty()) return arguments;
    return ruby_arguments_ = {arguments[0], arguments[1], file, line};
  }

  void event(const stitch::Event& event, d::Firing& firing) override {
    if (!firing.is_frame || !event.function->is_script()) return;
    for (const Site& site :
         sites_.get(*event.function, [this](const auto& function) { return sites_of(function); })) {
      firing.arguments = places_.empty() ? site.arguments : located(event, site.arguments);
      fire(event.type == stitch::EventType::entry ? site.entry : site.exit, firing);
    }
    if (!places_.empty()) places_.erase(event.tid);
  }

  std::vector<Site> sites_of(const stitch::Function& function) {
    if (function.is_span || !wire::is_function(function.name, function.line)) return {};
    const auto [owner, name] = wire::owner_and_name(function.layer, function.name);
    std::vector<Site> sites;
    for (const Family& family : kFamilies) {
      if (family.layer != function.layer ||
          !(function.file.empty() ? family.for_c_code : family.for_script_code))
        continue;
      const auto enabled = [&, name = name](bool entry) {
        return enablings_named(
            [&](const d::Description& description) {
              const bool fits =
                  is_described(description, family, entry) &&
                  (d::field_matches(description.function, function.name) || description.function == name);
              return fits ? std::optional(probe_of(family, function.name, entry)) : std::nullopt;
            },
            true);
      };
      Site site{{enabled(true), enabled(false)}};
      if (site.entry.empty() && site.exit.empty()) continue;
      for (const char letter : family.arguments) {
        const std::string_view text = letter == 'n' ? name : letter == 'o' ? owner : function.file;
        site.arguments.push_back(letter == 'l' ? function.line : machine_->memory().make_lasting(text));
      }
      sites.push_back(std::move(site));
    }
    return sites;
  }

  views::PerFunction<std::vector<Site>> sites_;
  std::map<uint32_t, std::pair<uint64_t, uint64_t>> places_;  // Where each thread is, for its next event.
  std::array<uint64_t, kRubyLine + 1> ruby_arguments_{};
};

}  // namespace

std::unique_ptr<Provider> interpreter_provider() { return std::make_unique<Interpreters>(); }

}  // namespace stratrace::providers
