#include "cli/dtrace_build.h"

#include <fcntl.h>

#include <filesystem>

#include "d/compiler.h"
#include "support/error.h"
#include "support/file.h"
#include "support/text.h"
#include "usdt/header.h"

namespace stratrace::cli {
namespace {

namespace fs = std::filesystem;

std::vector<usdt::DefinedProbe> defined_probes(const DtraceArguments& arguments) {
  struct Untyped : d::ArgumentTypes {
    [[nodiscard]] d::ArgumentType argument_type(const d::Description& /*description*/,
                                                size_t /*index*/) const override {
      return d::ArgumentType::int64;
    }
  };
  const std::vector<d::Source> sources = read_sources(arguments);
  // The operands of -G are object files, which need no change.
  const d::Compilation compilation(sources, {}, arguments.options, Untyped());
  std::vector<usdt::DefinedProbe> probes;
  for (const d::ProviderDefinition& provider : compilation.program().provider_definitions) {
    if (std::isdigit(static_cast<unsigned char>(provider.name.back())) != 0) {
      fail(provider.where, "D_PROV_BADNAME",
           "provider name {} may not end with a digit, since scripts put the pid there", provider.name);
    }
    for (const auto& probe : provider.probes) probes.push_back({provider.name, probe.name, probe.parameters});
  }
  if (probes.empty())
    throw Error("the script defines no probes; write `provider NAME { probe NAME(TYPE, ...); };`");
  return probes;
}

// As with dtrace, the default is the script's name with another suffix, in the current folder.
std::string output_path(const DtraceArguments& arguments, const char* suffix) {
  const DtraceArguments::Input& first = arguments.inputs.front();
  if (!arguments.output && (arguments.inputs.size() != 1 || first.option != 's' || first.text == "-"))
    throw Error("name the output with -o", 2);
  std::string path = arguments.output.value_or(fs::path(first.text).filename().replace_extension(suffix));
  std::vector<std::string> inputs = arguments.operands;
  for (const auto& input : arguments.inputs) inputs.push_back(input.text);
  for (const std::string& input : inputs) {
    if (std::error_code absent; fs::equivalent(path, input, absent))
      throw Error(printable(fmt::format("the output would overwrite {}; name another with -o", input)), 2);
  }
  return path;
}

}  // namespace

int build_for_providers(const DtraceArguments& arguments) {
  const bool is_header = arguments.mode == DtraceArguments::Mode::header;
  const std::vector<usdt::DefinedProbe> probes = defined_probes(arguments);
  const std::string header = usdt::header_for(probes);  // Which also checks them.
  const std::string path = output_path(arguments, is_header ? ".h" : ".o");
  const File file(checked(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666),
                          "create " + printable(path)),
                  path);
  is_header ? file.write(header) : usdt::write_object(file.descriptor(), probes);
  return 0;
}

}  // namespace stratrace::cli
