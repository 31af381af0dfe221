#include "d/subroutine.h"

#include <initializer_list>

namespace stratrace::d {
namespace {

const Subroutine* find_in(std::initializer_list<std::span<const Subroutine>> tables, std::string_view name) {
  for (const auto& table : tables) {
    for (const Subroutine& row : table) {
      if (row.name == name) return &row;
    }
  }
  return nullptr;
}

}  // namespace

const Subroutine* find_variable(std::string_view name) {
  return find_in({thread_variables(), stack_variables()}, name);
}

const Subroutine* find_subroutine(std::string_view name) {
  return find_in({memory_subroutines(), string_subroutines(), stack_subroutines()}, name);
}

}  // namespace stratrace::d
