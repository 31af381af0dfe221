#include "d/checker.h"

namespace stratrace::d {
namespace {

// A speculation takes all that its clause records, and so must come first.
void check_speculation(const Location& where, const std::vector<Statement>& statements) {
  bool speculating = false;
  bool recording = false;
  bool committing = false;
  for_each_statement(statements, [&](const Statement& statement) {
    const auto refuse = [&](bool wrong, const char* tag, const char* what, const char* after) {
      if (wrong) fail(where, tag, "{} may not follow {}", what, after);
    };
    const bool records = statement.kind >= Statement::Kind::trace;
    if (statement.kind == Statement::Kind::speculate) {
      refuse(speculating, "D_SPEC_SPEC", "speculate( )", "speculate( )");
      refuse(committing, "D_SPEC_COMM", "speculate( )", "commit( )");
      refuse(recording, "D_SPEC_DREC", "speculate( )", "data-recording action(s)");
      speculating = true;
    } else if (statement.kind == Statement::Kind::commit) {
      refuse(speculating, "D_COMM_SPEC", "commit( )", "speculate( )");
      refuse(recording, "D_COMM_DREC", "commit( )", "data-recording action(s)");
      committing = true;
    }
    refuse(speculating && statement.kind == Statement::Kind::aggregate, "D_AGG_SPEC", "aggregating actions",
           "speculate( )");
    refuse(speculating && statement.kind == Statement::Kind::exit, "D_EXIT_SPEC", "exit( )", "speculate( )");
    refuse(speculating && statement.kind == Statement::Kind::system, "D_ACT_SPEC", "destructive actions",
           "speculate( )");
    refuse(committing && records, "D_DREC_COMM", "data-recording actions", "commit( )");
    recording |= records;
  });
}

}  // namespace

void check_argument_count(const Location& where, std::string_view function, size_t given, size_t least,
                          size_t most) {
  if (given >= least && given <= most) return;
  fail(where, "D_PROTO_LEN", "{}( ) prototype mismatch: {} arg{} passed, {}{} expected", function, given,
       given == 1 ? "" : "s",
       least == most   ? ""
       : given < least ? "at least "
                       : "at most ",
       given < least ? least : most);
}

void Checker::check(const Node& prelude, const std::vector<Unit>& units) {
  for (const Node* item : prelude.children) declare(*item);
  in_prelude_ = false;
  for (const Unit& unit : units) {
    for (const Node* item : unit.items->children) declare(*item);
  }
  // A variable takes its type from its first assignment, which may come after a use. So passes that put up
  // with unknown names go first, for as long as they learn something.
  constexpr int kMaxPasses = 8;
  tolerant_ = true;
  for (int pass = 1; true; ++pass) {
    const size_t known = variables_.size() + aggregations_.size();
    if (check_clauses(units)) break;
    tolerant_ = pass < kMaxPasses && known != variables_.size() + aggregations_.size();
  }
  clause_ = nullptr;
  for (auto& [name, definition] : definitions_) {
    if (!definition.used && definition.value != nullptr && definition.declared.keys.empty())
      expand(definition, definition.value->where, {});
  }
}

template <typename Work>
void Checker::attempt(Work work) {
  try {
    work();
  } catch (const CompileError& error) {
    if (!tolerant_ || (error.tag() != "D_IDENT_UNDEF" && error.tag() != "D_AGG_UNDEF")) throw;
    incomplete_ = true;
  }
}

void Checker::never_run(const std::function<void()>& check) {
  try {
    check();
  } catch (const CompileError& error) {
    if (error.tag() != "D_UNSUPPORTED" && error.tag() != "D_DESTRUCTIVE") throw;
  }
}

bool Checker::check_clauses(const std::vector<Unit>& units) {
  program_.clauses.clear();
  incomplete_ = false;
  for (size_t source = 0; source < units.size(); ++source) {
    for (const Node* item : units[source].items->children) {
      if (item->kind != Node::Kind::clause) continue;
      Clause& clause = program_.clauses.emplace_back(Clause{source});
      clause_ = &clause;
      for (const Node* text : (*item)[0].children)
        clause.descriptions.emplace_back(*text, units[source].fields);
      attempt([&] {
        if (!item->has(1)) return;
        clause.predicate = as_condition(expression((*item)[1]));
        if (clause.predicate == nullptr)
          fail((*item)[1].where, "D_PRED_SCALAR", "predicate result must be of scalar type");
      });
      if (item->has(2)) check_body((*item)[2], clause.statements);
      check_speculation(item->where, clause.statements);
      if (clause.statements.empty() ||
          (clause.statements.size() == 1 && clause.statements[0].kind == Statement::Kind::speculate))
        clause.statements.push_back({Statement::Kind::nothing});
    }
  }
  return !incomplete_;
}

void Checker::check_body(const Node& node, std::vector<Statement>& into) {
  if (node.kind == Node::Kind::list) {
    for (const Node* child : node.children) check_body(*child, into);
    return;
  }
  // `CONDITION ? ACTION : 1;` is how scripts said `if` before D had it.
  if (node.kind != Node::Kind::branch && node.kind != Node::Kind::conditional)
    return attempt([&] { into.push_back(statement(node)); });
  Statement branch{Statement::Kind::branch};
  attempt([&] {
    const Checked condition = as_condition(expression(node[0]));
    if (condition == nullptr)
      fail(node.where, "D_PRED_SCALAR", "the condition of an if must be of scalar type");
    branch.arguments = {condition};
  });
  // A side that is never taken may use what is not supported, as a script's options that are turned off do.
  const bool is_constant =
      !branch.arguments.empty() && branch.arguments[0]->kind == Expression::Kind::constant;
  const auto check_side = [&](const Node& side, bool if_true, std::vector<Statement>& list) {
    if (!is_constant || branch.arguments[0]->is_zero() != if_true) return check_body(side, list);
    std::vector<Statement> unused;
    never_run([&] { check_body(side, unused); });
  };
  check_side(node[1], true, branch.then);
  if (node.has(2)) check_side(node[2], false, branch.otherwise);
  into.push_back(std::move(branch));
}

}  // namespace stratrace::d
