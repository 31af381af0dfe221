#include "probes/prototypes.h"

#include <algorithm>
#include <type_traits>

#include "probes/libc_headers.h"
#include "wire/signature.h"

namespace stratrace::probes {
namespace {

using wire::ValueType;

template <typename T>
constexpr ValueType value_type() {
  if constexpr (std::is_void_v<T>) {
    return ValueType::none;
  } else if constexpr (std::is_pointer_v<T>) {
    return ValueType::pointer;
  } else if constexpr (std::is_floating_point_v<T>) {
    return ValueType::hidden;
  } else if constexpr (!std::is_integral_v<T> && !std::is_enum_v<T>) {
    return ValueType::more;  // A structure, which may take any number of registers.
  } else if constexpr (sizeof(T) < 4) {
    return sizeof(T) == 1 ? ValueType::uint8 : ValueType::uint16;
  } else if constexpr (sizeof(T) == 4) {
    return std::is_unsigned_v<T> ? ValueType::uint32 : ValueType::int32;
  } else {
    return std::is_unsigned_v<T> ? ValueType::uint64 : ValueType::int64;
  }
}

struct Prototype {
  char name[48];
  char signature[16];
};

template <bool Variadic, typename... Types>
constexpr Prototype prototype(std::string_view name) {
  Prototype made{};
  std::copy(name.begin(), name.end(), made.name);
  size_t length = 0;
  for (const ValueType type : {value_type<Types>()..., Variadic ? ValueType::more : ValueType{}}) {
    made.signature[length++] = static_cast<char>(type);
    // A structure as the result may shift the arguments too.
    if (type == ValueType::more) break;
  }
  if (made.signature[0] == static_cast<char>(ValueType::more)) made.signature[1] = made.signature[0];
  return made;
}

constexpr Prototype kPrototypes[] = {
#include "prototypes.inc"
};

}  // namespace

std::string_view libc_signature(std::string_view function) {
  const Prototype* found = std::partition_point(std::begin(kPrototypes), std::end(kPrototypes),
                                                [&](const Prototype& row) { return row.name < function; });
  return found != std::end(kPrototypes) && found->name == function ? found->signature : "";
}

}  // namespace stratrace::probes
