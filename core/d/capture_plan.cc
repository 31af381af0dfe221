#include "d/capture_plan.h"

#include <algorithm>

#include "d/subroutine.h"

namespace stratrace::d {
namespace {

using Kind = Expression::Kind;
using wire::Operand;
using Base = Operand::Base;

// One thing that an expression's value may be.
struct Guess {
  enum Sort : uint8_t {
    number,   // `operand`
    in_copy,  // A pointer `operand.plus` bytes into copy `operand.index`.
    at_hand,  // A pointer to something that needs no capture.
    unknown,
  };
  Sort sort;
  Operand operand;

  bool operator==(const Guess&) const = default;
};
using Guesses = std::vector<Guess>;

// When an expression is evaluated, as seen from the probe being planned.
enum class When : uint8_t { now, at_entry, elsewhere };

bool overlap(std::string_view a, std::string_view b) {
  return field_matches(a, b) || field_matches(b, a) || (!is_literal(a) && !is_literal(b));
}

When relation(const Description& other, const Description& planned) {
  if (!overlap(other.provider, planned.provider) || !overlap(other.function, planned.function))
    return When::elsewhere;
  if (field_matches(other.name, "entry") && planned.name == "return") return When::at_entry;
  return overlap(other.name, planned.name) ? When::now : When::elsewhere;
}

const Expression& root_of(const Expression& place) {
  return place.kind == Kind::member || place.kind == Kind::item ? root_of(place[0]) : place;
}

class Planner {
 public:
  Planner(const Program& program, const Clause& clause, const Description& description,
          const ArgumentTypes& argument_types)
      : program_(program), clause_(clause), planned_(description), argument_types_(argument_types) {}

  Demands plan() {
    for_each_expression(clause_, [&](const Expression& expression) {
      if (expression.kind == Kind::argument) {
        demands_.arguments |= 1U << expression.number;
        demands_.argument_read_at = expression.where;
      }
      if (expression.kind == Kind::call) demands_.needs |= expression.subroutine->needs;
      if (is_copy(expression)) copy(expression, {&planned_, When::now}, true);
      const bool reads = expression.kind == Kind::dereference || expression.kind == Kind::to_string;
      if (reads && expression[0].type->is_scalar()) check_pointer(expression);
    });
    return std::move(demands_);
  }

 private:
  struct Scene {
    const Description* description;
    When when;
  };

  static bool is_copy(const Expression& expression) {
    return expression.kind == Kind::call && expression.subroutine->name.starts_with("copyin");
  }

  // DTrace would take a probe's argument for an address in the kernel.
  void check_pointer(const Expression& reader) {
    for (const Guess& guess : guesses(reader[0], {&planned_, When::now})) {
      if (guess.sort != Guess::number || guess.operand.base == Base::zero) continue;
      if (reader.kind == Kind::dereference)
        fail(reader.where, "D_COPY_NEEDED",
             "this pointer is into the traced program: read it with copyin( )");
      add_rule(reader.where,
               {guess.operand, {.plus = static_cast<int64_t>(program_.options.string_size)}, true});
    }
  }

  uint8_t add_rule(const Location& where, const wire::CopyRule& rule) {
    auto& copies = demands_.copies;
    const size_t index = std::ranges::find(copies, rule) - copies.begin();
    if (index == wire::kMaxCopies)
      fail(where, "D_COPY_LIMIT", "a clause may copy from at most {} places", wire::kMaxCopies);
    if (index == copies.size()) copies.push_back(rule);
    demands_.copied_at = where;
    return index;
  }

  Guesses copy(const Expression& call, Scene scene, bool required) {
    const bool is_string = call.subroutine->name == "copyinstr";
    Operand size{.plus = static_cast<int64_t>(is_string ? program_.options.string_size : wire::kMaxCopySize)};
    if (const Guesses sizes = call.operands.size() > 1 ? guesses(call[1], scene) : Guesses();
        sizes.size() == 1 && sizes[0].sort == Guess::number) {
      size = sizes[0].operand;
    }
    const Guesses addresses = guesses(call[0], scene);
    Guesses results;
    for (const Guess& address : addresses) {
      const bool is_null = address == Guess{Guess::number};
      if (address.sort == Guess::number && !is_null) {
        results.push_back(
            {Guess::in_copy, {.index = add_rule(call.where, {address.operand, size, is_string})}});
      } else {
        results.push_back({address.sort == Guess::at_hand || is_null ? Guess::at_hand : Guess::unknown});
      }
    }
    if (required && (results.empty() || std::ranges::contains(results, Guess::unknown, &Guess::sort))) {
      fail(call.where, "D_COPY_UNPLANNED",
           "{}( ) cannot be arranged for {}: its address must be an argument of this probe or of the "
           "matching entry probe, or a pointer copied from one, plus a constant",
           call.subroutine->name, planned_.text);
    }
    return results;
  }

  // A variable may hold whatever any clause assigns to it.
  Guesses stored_in(const Expression& place, Scene scene) {
    const Variable* variable = root_of(place).variable;
    const std::pair key(variable, place.member);
    if (variable == nullptr || std::ranges::contains(following_, key)) return {{Guess::unknown}};
    following_.push_back(key);
    Guesses all;
    for (const Clause& clause : program_.clauses) {
      for_each_expression(clause, [&](const Expression& store) {
        ++effort_;
        if (store.kind != Kind::assignment || root_of(store[0]).variable != variable ||
            store[0].member != place.member || store[1].is_zero()) {
          return;
        }
        for (const Description& other : clause.descriptions) {
          When when = &other == scene.description ? When::now : relation(other, *scene.description);
          if (when == When::now || scene.when == When::elsewhere) when = scene.when;
          if (when == When::at_entry && variable->scope == Variable::Scope::clause && scene.when == When::now)
            continue;
          for (const Guess& guess :
               guesses(store[1],
                       {when == scene.when && when != When::elsewhere ? scene.description : &other, when})) {
            const bool matters = when != When::elsewhere || guess.sort != Guess::unknown;
            if (matters && !std::ranges::contains(all, guess)) all.push_back(guess);
          }
        }
      });
    }
    following_.pop_back();
    return all;
  }

  // Where a place that a pointer led to lies.
  Guesses address_of(const Expression& place, Scene scene) {
    if (place.kind == Kind::dereference) return guesses(place[0], scene);
    if (place.kind == Kind::member) return shifted(address_of(place[0], scene), place.member->offset);
    if (place.kind == Kind::item && place[1].kind == Kind::constant)
      return shifted(address_of(place[0], scene), place[1].number * place.type->size);
    return {{Guess::unknown}};
  }

  static Guesses shifted(Guesses all, uint64_t distance) {
    for (Guess& guess : all) {
      if (guess.sort <= Guess::in_copy)
        guess.operand.plus = static_cast<int64_t>(guess.operand.plus + distance);
    }
    return all;
  }

  Guesses loaded(const Expression& place, Scene scene) {
    Guesses all = address_of(place, scene);
    for (Guess& guess : all) {
      const auto at = static_cast<uint64_t>(guess.operand.plus);
      const bool known = guess.sort == Guess::in_copy && place.type->size == 8 && at < wire::kMaxCopySize;
      guess = known ? Guess{Guess::number, {Base::copied, guess.operand.index, static_cast<uint16_t>(at)}}
                    : Guess{Guess::unknown};
    }
    return all;
  }

  Guesses guesses(const Expression& value, Scene scene) {
    constexpr size_t kMaxEffort = 2'000'000;
    constexpr size_t kMaxChain = 8;
    if (++effort_ > kMaxEffort || following_.size() > kMaxChain) return {{Guess::unknown}};
    switch (value.kind) {
      case Kind::constant: return {{Guess::number, {.plus = static_cast<int64_t>(value.number)}}};
      case Kind::argument:
        if (argument_types_.argument_type(*scene.description, value.number) == ArgumentType::lasting_string)
          return {{Guess::at_hand}};
        if (scene.when == When::elsewhere) break;
        return {{Guess::number,
                 {scene.when == When::now ? Base::argument : Base::entry_argument,
                  static_cast<uint8_t>(value.number)}}};
      case Kind::call:
        if (value.subroutine->name == "copyin" && scene.when != When::elsewhere)
          return copy(value, scene, false);
        break;
      case Kind::variable:
      case Kind::element:
      case Kind::dereference:
      case Kind::member:
      case Kind::item:
        return root_of(value).kind == Kind::dereference ? loaded(value, scene) : stored_in(value, scene);
      case Kind::address: return address_of(value[0], scene);
      case Kind::retype: return guesses(value[0], scene);
      case Kind::sequence:
      case Kind::assignment: return guesses(value[1], scene);
      case Kind::conditional: {
        Guesses all = guesses(value[1], scene);
        for (const Guess& guess : guesses(value[2], scene)) {
          if (!std::ranges::contains(all, guess)) all.push_back(guess);
        }
        return all;
      }
      case Kind::operation:
        if (value.operation >= Operation::narrow && value[1].number == 32) return guesses(value[0], scene);
        if (value.operation == Operation::add && value[0].kind == Kind::constant)
          return shifted(guesses(value[1], scene), value[0].number);
        if (value.operation > Operation::subtract || value[1].kind != Kind::constant) break;
        return shifted(guesses(value[0], scene), calculate(value.operation, 0, value[1].number));
      default: break;
    }
    return {{Guess::unknown}};
  }

  const Program& program_;
  const Clause& clause_;
  const Description& planned_;
  const ArgumentTypes& argument_types_;
  Demands demands_;
  std::vector<std::pair<const Variable*, const Member*>> following_;
  size_t effort_ = 0;
};

}  // namespace

Demands plan_captures(const Program& program, const Clause& clause, const Description& description,
                      const ArgumentTypes& argument_types) {
  return Planner(program, clause, description, argument_types).plan();
}

}  // namespace stratrace::d
