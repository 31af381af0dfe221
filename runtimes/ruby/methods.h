// From the event of a call to the id of its method or block.
//
// The cache is keyed by the addresses of objects that it does not keep alive, since that would change what
// the program can collect. So an entry lasts only until a collection that could have freed or moved them.
#pragma once

#include <utility>

#include "ruby/ruby_api.h"

namespace stratrace::ruby {

enum class Role : uint8_t { plain, require, require_relative, load, new_ractor };

struct Method {
  VALUE object;  // A method entry, a block's instructions, or a C method's owner.
  VALUE detail;  // The method's instructions, or a C method's name.
  uint32_t collections;
  FunctionId id;
  bool old;
  Role role;
};

// The lock of the main Ractor, which is the one that is traced, guards these.
inline Method known_methods[1 << 13];
inline uint32_t collections[2] = {1, 1};  // All of them, and the major ones.

inline bool reports_c_methods() { return !attached || agent.ruby.c_methods || agent.ruby.operators; }

void watch_collections();
// The ids are an earlier tracer's.
inline void forget_methods() {
  for (uint32_t& count : collections) ++count;
}
// This leaves the cache alone, and allocates nothing. `old` says only that the name will last.
Method describe_method(Event& event);
Method learn_method(Event& event, Method& place, VALUE object, VALUE detail);

inline Method& cache_entry(VALUE object, VALUE detail) {
  return known_methods[(object * 31 + detail) * 0x9e3779b97f4a7c15 >> 51];
}

inline bool is_for(const Method& known, VALUE object, VALUE detail) {
  return known.object == object && known.detail == detail &&
         known.collections == collections[known.old ? 1 : 0];
}

// The event is a call of some kind.
inline Method find_method(Event& event) {
  const ControlFrame* frame = event.frame;
  const auto [object, detail] =
      event.type == RUBY_EVENT_C_CALL ? std::pair<VALUE, VALUE>(event.owner, event.method)
      : event.type == RUBY_EVENT_CALL ? std::pair<VALUE, VALUE>(frame->method_entry(), frame->instructions)
                                      : std::pair<VALUE, VALUE>(frame->instructions, Qfalse);
  Method& known = cache_entry(object, detail);
  return is_for(known, object, detail) ? known : learn_method(event, known, object, detail);
}

}  // namespace stratrace::ruby
