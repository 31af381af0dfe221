// The machine's inner loop, and its variables.
#include "d/machine.h"

#include <algorithm>

#include "d/subroutine.h"

namespace stratrace::d {
namespace {

constexpr size_t kLaneOverhead = 64;

}  // namespace

Machine::Machine(const Program& program, Console& console)
    : options_(program.options),
      memory_(options_.string_size),
      journal_(options_, console),
      aggregations_(program, options_, formatter_),
      variable_budget_{options_.variable_memory} {
  generate(program, code_);
  size_t largest = code_.lane_cells;
  arrays_.reserve(program.variables.size());
  for (const Variable& variable : program.variables) {
    arrays_.emplace_back(cells_of(*variable.type), variable_budget_);
    largest = std::max(largest, variable.keys.empty() ? 0 : cells_of(*variable.type));
  }
  zeros_.resize(largest);
  discarded_.resize(largest);
}

void Machine::fire(const Enablings& enablings, const Firing& firing) {
  firing_ = &firing;
  if (!in_error_clause_) {
    memory_.begin_firing(firing.snapshots);
    for (const uint32_t local : code_.clause_locals) code_.registers[local] = 0;
  }
  for (const Enabling& enabling : enablings) {
    if (enabling.only_pid != 0 && enabling.only_pid != firing.thread->process->pid) continue;
    if (exit_status_ && !in_error_clause_ && enabling.probe->name != "END") break;
    enabling_ = &enabling;
    try {
      execute(&code_.instructions[code_.clauses[enabling.clause]]);
      if (journal_.end_clause(enabling)) [[unlikely]]
        journal_.end_firing(firing);
    } catch (const Fault& fault) {
      report(fault);
    }
  }
  if (journal_.has_records()) journal_.end_firing(firing);
}

uint64_t* Machine::find_lane_cells(bool writing) {
  auto found = lanes_.find(firing_->lane);
  if (found == lanes_.end()) {
    if (!writing) return zeros_.data();
    const size_t cost = kLaneOverhead + code_.lane_cells * sizeof(uint64_t);
    // Lanes whose variables are all zero take no room.
    if (++next_sweep_ >= lanes_.size() / 2) {
      next_sweep_ = 0;
      cells_ = nullptr;
      variable_budget_.left +=
          cost * std::erase_if(lanes_, [&](const auto& lane) {
            return std::equal(zeros_.data(), zeros_.data() + code_.lane_cells, lane.second.get());
          });
    }
    if (!variable_budget_.take(cost)) return discarded_.data();
    found = lanes_.emplace(firing_->lane, std::make_unique<uint64_t[]>(code_.lane_cells)).first;
  }
  lane_ = firing_->lane;
  return cells_ = found->second.get();
}

void Machine::continue_lane(uint64_t lane, uint64_t successor) {
  cells_ = nullptr;
  if (auto cells = lanes_.extract(lane)) lanes_[successor] = std::move(cells.mapped());
  const auto older = predecessors_.extract(lane);
  predecessors_[successor] = older ? older.mapped() : lane;
}

void Machine::end_lane(uint64_t lane) {
  cells_ = nullptr;
  variable_budget_.left += lanes_.erase(lane) * (kLaneOverhead + code_.lane_cells * sizeof(uint64_t));
  predecessors_.erase(lane);
}

std::string_view Machine::key_of(const Bytecode::Lookup& lookup) {
  key_.clear();
  if (lookup.by_lane) {
    const auto older = predecessors_.find(firing_->lane);
    key_.add(older == predecessors_.end() ? firing_->lane : older->second);
  }
  for (const auto& [place, is_text] : lookup.keys) {
    const uint64_t value = code_.registers[place];
    is_text ? key_.add(reinterpret_cast<const char*>(value)) : key_.add(value);
  }
  return key_.bytes();
}

void* Machine::row_of(const Bytecode::Lookup& lookup, bool writing) {
  Table& table = arrays_[lookup.table];
  if (int64_t* row = writing ? table.find_or_add(key_of(lookup)) : table.find(key_of(lookup))) return row;
  return writing ? discarded_.data() : zeros_.data();
}

void Machine::execute(const Instruction* first) {
  uint64_t* const r = code_.registers.data();
  const Instruction* const all = code_.instructions.data();
  const auto bytes = [r](uint32_t place) { return reinterpret_cast<char*>(r[place]); };
  const auto address = [](const void* pointer) { return reinterpret_cast<uint64_t>(pointer); };
  for (const Instruction* next = first;;) {
    const auto [opcode, to, a, b] = *next;
    faulting_ = next++;
    switch (opcode) {
#define CALCULATE(name)                                                            \
  case Opcode::name:                                                               \
    if (divides(Operation::name) && r[b] == 0) throw Fault{Fault::divide_by_zero}; \
    r[to] = calculate(Operation::name, r[a], r[b]);                                \
    break;
      STRATRACE_D_OPERATIONS(CALCULATE)
#undef CALCULATE
      case Opcode::move: r[to] = r[a]; break;
      case Opcode::jump: next = all + to; break;
      case Opcode::jump_if_zero:
        if (r[a] == 0) next = all + to;
        break;
      case Opcode::jump_unless_equal:
        if (r[a] != r[b]) next = all + to;
        break;
      case Opcode::stop: return;
      case Opcode::argument:
        if (a >= firing_->arguments.size() && !firing_->rest_are_zero) throw Fault{Fault::not_captured};
        r[to] = a < firing_->arguments.size() ? firing_->arguments[a] : 0;
        break;
      case Opcode::timestamp: r[to] = world_.timestamp_at_start + firing_->time; break;
      case Opcode::call: r[to] = code_.calls[a].subroutine->run(*this, {r, code_.calls[a].operands}); break;
      case Opcode::load_self: r[to] = lane_cells(false)[a]; break;
      case Opcode::store_self:
        if (uint64_t* cells = lane_cells(r[b] != 0); cells != zeros_.data()) cells[a] = r[b];
        break;
      case Opcode::refer_static: r[to] = address(r + a); break;
      case Opcode::refer_self: r[to] = address(lane_cells(b != 0) + a); break;
      case Opcode::refer_element: r[to] = address(row_of(code_.lookups[a], b != 0)); break;
      case Opcode::erase_element: arrays_[code_.lookups[a].table].erase(key_of(code_.lookups[a])); break;
      case Opcode::refer_pointer: r[to] = address(memory_.at(r[a], b)); break;
      case Opcode::refer_to_write: r[to] = address(memory_.at(r[a], b, true)); break;
      case Opcode::check_index:
        if (r[a] >= b) throw Fault{Fault::illegal, r[a]};
        break;
      case Opcode::load:
        r[to] = 0;
        std::memcpy(r + to, bytes(a), b);
        break;
      case Opcode::store: std::memcpy(bytes(to), r + a, b); break;
      case Opcode::copy_bytes: std::memmove(bytes(to), bytes(a), b); break;
      case Opcode::load_string: r[to] = memory_.keep({bytes(a), strnlen(bytes(a), b)}); break;
      case Opcode::store_string: {
        const size_t length = strnlen(bytes(a), b);
        std::memmove(bytes(to), bytes(a), length);
        std::memset(bytes(to) + length, 0, b - length);
        break;
      }
      case Opcode::string_at: r[to] = memory_.string_at(r[a]); break;
      case Opcode::pointer_to: {
        const size_t length = strnlen(bytes(a), options_.string_size - 1);
        r[to] = memory_.allocate(options_.string_size);
        std::memmove(memory_.at(r[to], length), bytes(a), length);
        break;
      }
      case Opcode::compare_strings: r[to] = int64_t{std::strcmp(bytes(a), bytes(b))}; break;
      case Opcode::aggregate: {
        const Bytecode::Lookup& lookup = code_.lookups[a];
        if (int64_t* cells = aggregations_.table(lookup.table).find_or_add(key_of(lookup)))
          lookup.aggregator->add(cells, static_cast<int64_t>(r[to]), static_cast<int64_t>(r[b]));
        break;
      }
      case Opcode::act: act(code_.actions[a]); break;
    }
  }
}

}  // namespace stratrace::d
