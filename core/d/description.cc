#include "d/description.h"

#include <charconv>

#include "support/text.h"
#include "wire/glob.h"

namespace stratrace::d {

Description::Description(const Node& node, size_t fields) : where(node.where) {
  std::vector<std::string_view> parts = split(node.text, ':');
  if (parts.size() > fields)
    fail(where, "D_PDESC_INVAL", "invalid probe description \"{}\": Overspecified probe description",
         node.text);
  parts.insert(parts.begin(), fields - parts.size(), "");
  parts.resize(4);
  provider = parts[0];
  module = parts[1];
  function = parts[2];
  name = parts[3];
  text = fmt::format("{}:{}:{}:{}", provider, module, function, name);

  constexpr std::string_view kTarget = "$target";
  of_target = provider.ends_with(kTarget);
  if (of_target) {
    provider.resize(provider.size() - kTarget.size());
  } else if (const size_t digits = provider.find_last_not_of("0123456789") + 1; digits != provider.size()) {
    std::from_chars(&provider[digits], provider.data() + provider.size(), pid);
    if (pid == 0 || pid > INT32_MAX)
      fail(where, "D_PROC_BADPID", "{} does not contain a valid pid", provider);
    provider.resize(digits);
  }
}

bool Description::matches(const ProbeName& probe) const {
  return field_matches(provider, probe.provider) && field_matches(module, probe.module) &&
         field_matches(function, probe.function) && field_matches(name, probe.name);
}

bool field_matches(std::string_view glob, std::string_view text) {
  return glob.empty() || wire::glob_matches(glob, text);
}

}  // namespace stratrace::d
