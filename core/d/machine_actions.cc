// The machine's actions, faults and drops.
#include <algorithm>

#include "d/machine.h"
#include "d/subroutine.h"

namespace stratrace::d {
namespace {

constexpr int kTracedStringWidth = 33;

std::string describe(const Fault& fault) {
  switch (fault.kind) {
    case Fault::bad_address: return fmt::format("invalid address ({:#x})", fault.value);
    case Fault::illegal: return "illegal operation";
    case Fault::divide_by_zero: return "divide-by-zero";
    case Fault::no_scratch: return "out of scratch space";
    default:
      return fault.value == 0 ? "argument not captured"
                              : fmt::format("address not captured ({:#x})", fault.value);
  }
}

}  // namespace

void Machine::act(const Bytecode::Action& action) {
  const Statement& statement = *action.statement;
  const Arguments arguments(code_.registers.data(), action.operands);
  values_.clear();
  for (size_t i = 0; i < arguments.size(); ++i)
    values_.push_back({statement.arguments[i]->type, arguments[i]});
  if (statement.kind == Statement::Kind::speculate) return journal_.speculate(arguments[0]);
  if (statement.kind < Statement::Kind::trace)
    return journal_.resolve(arguments[0], statement.kind == Statement::Kind::commit);

  std::string& out = journal_.text();
  switch (statement.kind) {
    case Statement::Kind::trace:
      if (const Type& type = *values_[0].type; type.is_composite())
        return print_bytes(out, {values_[0].text(), type.size});
      if (options_.raw_bytes && values_[0].type->is(Type::Kind::string))
        return print_bytes(out, arguments.text(0));
      return formatter_.print_plainly(out, values_[0], options_.quiet ? 0 : kTracedStringWidth);
    case Statement::Kind::tracemem: {
      const uint64_t size = std::min(arguments[1], arguments[2]);
      return print_bytes(out, {memory_.at(arguments[0], size), size});
    }
    case Statement::Kind::printf: return formatter_.print(out, statement.format, values_);
    case Statement::Kind::system: {
      std::string command;
      Formatter().print(command, statement.format, values_);
      return journal_.add_command(std::move(command));
    }
    case Statement::Kind::printa:
      if (!statement.has_format) out += '\n';
      return aggregations_.print(out, statement.aggregations,
                                 statement.has_format ? &statement.format : nullptr);
    case Statement::Kind::clear: return aggregations_.clear(*statement.aggregations[0]);
    case Statement::Kind::trunc:
      return aggregations_.truncate(*statement.aggregations[0], arguments.integer(0));
    case Statement::Kind::normalize:
      if (arguments.integer(0) <= 0) throw Fault{arguments[0] == 0 ? Fault::divide_by_zero : Fault::illegal};
      return aggregations_.normalize(*statement.aggregations[0], arguments.integer(0));
    case Statement::Kind::setopt: {
      const std::string_view name = arguments.text(0);
      const auto trouble =
          Options::is_dynamic(name)
              ? options_.set(fmt::format("{}={}", name, arguments.size() > 1 ? arguments.text(1) : ""))
              : "it cannot be set while tracing";
      if (trouble) journal_.say(fmt::format("couldn't set option \"{}\": {}", name, *trouble));
      return;
    }
    case Statement::Kind::ftruncate: return journal_.truncate();
    case Statement::Kind::exit: exit_status_ = static_cast<int>(arguments[0]); return;
    default: return;
  }
}

void Machine::report(const Fault& fault) {
  const Firing& firing = *firing_;
  const Enabling& enabling = *enabling_;
  const Probe& probe = *enabling.probe;
  journal_.abandon_clause();
  journal_.end_firing(firing);
  const uint32_t instruction = faulting_ - code_.instructions.data();
  const Bytecode::Landmark landmark =
      *--std::ranges::upper_bound(code_.landmarks, instruction, {}, &Bytecode::Landmark::instruction);
  // DTrace's instructions take four bytes, and the offset is of the one after the fault.
  const uint64_t offset = 4 * (instruction - landmark.instruction + 1);
  journal_.say(fmt::format(
      "error on enabled probe ID {} (ID {}: {}{}:{}:{}:{}): {} in {} at DIF offset {}", enabling.id, probe.id,
      probe.provider, probe.of_process ? std::to_string(firing.thread->process->pid) : "", probe.module,
      probe.function, probe.name, describe(fault),
      landmark.action == 0 ? "predicate" : fmt::format("action #{}", landmark.action), offset));
  if (in_error_clause_) return;
  const uint64_t details[] = {0, enabling.id, landmark.action, offset, fault.kind, fault.value};
  in_error_clause_ = true;
  fire(on_error_,
       {firing.time, firing.thread, firing.lane, firing.depth + (firing.is_frame ? 1 : 0), false, details});
  in_error_clause_ = false;
  firing_ = &firing;
}

void Machine::flush() {
  journal_.flush();
  journal_.report_drops();
  if (const uint64_t count = std::exchange(variable_budget_.drops, 0))
    journal_.say(counted(count, "dynamic variable drop") + "; raise -x dynvarsize");
  if (const uint64_t count = std::exchange(aggregations_.budget().drops, 0))
    journal_.say(counted(count, "aggregation drop") + "; raise -x aggsize");
}

void Machine::finish() {
  std::string out = "\n";
  aggregations_.print_the_unprinted(out);
  flush();
  journal_.finish(out);
}

}  // namespace stratrace::d
