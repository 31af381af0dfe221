// D's types, in the LP64 model.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

namespace stratrace::d {

inline constexpr uint64_t kMaxTypeSize = 1 << 20;

struct Type;

struct Member {
  std::string name;
  const Type* type;
  uint64_t offset;
  uint32_t first_bit = 0;
  uint32_t bits = 0;  // Of a bit-field.
};

struct Type {
  // A stack or a symbol is held as the text that prints it.
  enum class Kind : uint8_t {
    none,
    integer,
    floating,
    pointer,
    array,
    record,
    function,
    string,
    stack,
    symbol
  };

  Kind kind;
  std::string name;
  uint64_t size = 0;  // 0 if it is incomplete.
  uint64_t alignment = 1;
  bool is_signed = false;
  const Type* target = nullptr;  // What it points to, or is an array of.
  std::vector<Member> members;

  [[nodiscard]] bool is(Kind other) const { return kind == other; }
  [[nodiscard]] bool is_scalar() const { return is(Kind::integer) || is(Kind::pointer); }
  [[nodiscard]] bool is_text() const { return kind >= Kind::string; }
  [[nodiscard]] bool is_composite() const { return is(Kind::array) || is(Kind::record); }
  // A `char *` or a `char[]`.
  [[nodiscard]] bool holds_characters() const {
    return target != nullptr && target->is(Kind::integer) && target->size == 1;
  }
};

class Types {
 public:
  explicit Types(uint64_t string_size);

  // By its name in C, such as "unsigned long" or "struct stat". Null if there is none.
  [[nodiscard]] const Type* find(std::string_view name) const;
  // One that must exist. The name may end in " *".
  const Type* operator[](std::string_view name);
  void add_name(const std::string& name, const Type* type) { named_[name] = type; }

  const Type* pointer_to(const Type* target);
  const Type* array_of(const Type* element, uint64_t count);
  // The struct or union of that name, which is incomplete if it is new. A bare keyword makes another.
  Type* record(const std::string& name);
  void forget(const std::string& record) { records_.erase(record); }

  // C's integer promotion, and its usual arithmetic conversions.
  const Type* promoted(const Type* type) { return type->size < sizeof(int) ? (*this)["int"] : type; }
  const Type* common(const Type* left, const Type* right);

 private:
  std::deque<Type> all_;
  std::map<std::string, const Type*, std::less<>> named_;
  std::map<std::string, Type*> records_;
  std::map<const Type*, const Type*> pointers_;
  std::map<std::pair<const Type*, uint64_t>, const Type*> arrays_;
};

}  // namespace stratrace::d
