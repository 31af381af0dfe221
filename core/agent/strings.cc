// The few string functions that the compiler and the standard library's headers expect. They are hidden, so
// they replace nobody else's.
#include <cstddef>

extern "C" {

void* memcpy(void* to, const void* from, size_t size) {
  using Word [[gnu::may_alias, gnu::aligned(1)]] = size_t;
  auto* out = static_cast<char*>(to);
  const auto* in = static_cast<const char*>(from);
  size_t i = 0;
  for (; size - i >= sizeof(Word); i += sizeof(Word))
    *reinterpret_cast<Word*>(out + i) = *reinterpret_cast<const Word*>(in + i);
  for (; i < size; ++i) out[i] = in[i];
  return to;
}

void* memmove(void* to, const void* from, size_t size) {
  if (to < from) return memcpy(to, from, size);
  while (size-- != 0) static_cast<char*>(to)[size] = static_cast<const char*>(from)[size];
  return to;
}

void* memset(void* to, int value, size_t size) {
  for (size_t i = 0; i < size; ++i) static_cast<char*>(to)[i] = static_cast<char>(value);
  return to;
}

int memcmp(const void* left, const void* right, size_t size) {
  for (size_t i = 0; i < size; ++i) {
    const int difference =
        static_cast<const unsigned char*>(left)[i] - static_cast<const unsigned char*>(right)[i];
    if (difference != 0) return difference;
  }
  return 0;
}

void* memchr(const void* bytes, int value, size_t size) {
  for (auto* at = static_cast<char*>(const_cast<void*>(bytes)); size != 0; --size, ++at) {
    if (*at == static_cast<char>(value)) return at;
  }
  return nullptr;
}

size_t strlen(const char* text) {
  size_t length = 0;
  while (text[length] != '\0') ++length;
  return length;
}
}
