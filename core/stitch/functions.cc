#include "stitch/functions.h"

#include "support/text.h"
#include "syscalls/table.h"

namespace stratrace::stitch {
namespace {

const Function*& place(std::vector<const Function*>& table, uint32_t id) {
  if (id >= table.size()) table.resize(id + 1);
  return table[id];
}

std::vector<std::string_view> fields_of(std::string_view bytes, size_t count) {
  std::vector<std::string_view> fields = split(bytes, '\0');
  fields.resize(std::max(fields.size(), count));
  return fields;
}

}  // namespace

Functions::Functions()
    : unknown_native_(&add(Layer::native, "?")),
      unknown_script_(&add(Layer::perl, "?")),
      unknown_kernel_(&add(Layer::kernel, "?")) {}

Function& Functions::add(Layer layer, std::string_view name) {
  Function& function = all_.emplace_back();
  function.index = all_.size() - 1;
  function.layer = layer;
  function.name = name;
  return function;
}

void Functions::define_native(const recording::Record& record) {
  const std::vector<std::string_view> fields = fields_of(record.bytes, 4);
  Function& function = add(Layer::native, fields[0]);
  function.id = record.id;
  function.module = fields[1];
  function.signature = fields[2];
  function.is_usdt = (record.word(0) & wire::NativeTraits::kUsdt) != 0;
  (function.is_usdt ? function.site : function.aliases) = fields[3];
  function.synonyms.assign(fields.begin() + 4, fields.end());
  function.has_stub = (record.word(0) & wire::NativeTraits::kNoStub) == 0;
  place(native_, record.id) = &function;
}

void Functions::define_kernel(const recording::Record& record) {
  Function& function = add(Layer::kernel, record.bytes);
  function.id = record.id;
  place(kernel_, record.id) = &function;
}

void Functions::define_script(const recording::Record& record, ScriptIds& ids) {
  if (record.word(0) >= wire::id(Layer::native)) return;
  const Function*& known = scripts_[fmt::format("{} {} {}", record.word(0), record.word(1), record.bytes)];
  if (known == nullptr) {
    // A name may hold NULs; a file's name may not.
    const size_t divide = std::min(record.bytes.rfind('\0'), record.bytes.size());
    Function& function = add(static_cast<Layer>(record.word(0)), record.bytes.substr(0, divide));
    function.file = record.bytes.substr(std::min(divide + 1, record.bytes.size()));
    function.line = record.word(1);
    known = &function;
  }
  place(ids, record.id) = known;
}

const Function& Functions::span(Layer layer, std::string_view name) {
  // A name may be made from data, and each is kept for good.
  constexpr size_t kMostNames = 1 << 16;
  if (spans_.size() >= kMostNames && !spans_.contains({layer, name})) name = "(more than 65,536 span names)";
  if (const auto known = spans_.find({layer, name}); known != spans_.end()) return *known->second;
  Function& function = add(layer, name);
  function.is_span = true;
  return *(spans_[{layer, function.name}] = &function);
}

const Function& Functions::syscall(uint32_t number) {
  const Function*& known = place(syscalls_, number % (2 * SYSCALL_32_BIT));
  if (known == nullptr) {
    Function& function = add(Layer::syscall, syscalls::name_of(number));
    function.number = number;
    known = &function;
  }
  return *known;
}

std::shared_ptr<ScriptIds> Functions::ids_of_image(uint64_t image) {
  if (auto ids = images_[image].lock()) return ids;
  if (image % 256 == 0) std::erase_if(images_, [](const auto& entry) { return entry.second.expired(); });
  auto ids = std::make_shared<ScriptIds>();
  images_[image] = ids;
  return ids;
}

}  // namespace stratrace::stitch
