#include "perl/inherited.h"

#include <utility>

#include "perl/subs.h"

namespace stratrace::perl {
namespace {

// Calls `visit(stack, index, sub)` for each running sub from `index` of `stack` outwards, until it returns
// false.
template <typename Visit>
void for_each_sub(const PERL_SI* stack, I32 index, Visit visit) {
  while (stack != nullptr) {
    for (; index >= 0; --index) {
      const PERL_CONTEXT* context = &stack->si_cxstack[index];
      // A regular expression's code blocks run in contexts that no call has made.
      const bool called =
          CxTYPE(context) == CXt_SUB && (context->cx_type & (CXp_SUB_RE | CXp_SUB_RE_FAKE)) == 0;
      if (called && context->blk_sub.cv != nullptr && !visit(stack, index, context->blk_sub.cv)) return;
    }
    stack = stack->si_prev;
    index = stack != nullptr ? stack->si_cxix : -1;
  }
}

// Takes all the subs that are running for inherited.
template <typename Visit>
void inherit(pTHX_ Visit visit) {
  inherited = {};
  for_each_sub(PL_curstackinfo, cxstack_ix - (starts_callback(aTHX) ? 1 : 0),
               [&](const PERL_SI* stack, I32 index, CV* sub) {
                 const FunctionId id = id_of(aTHX_ sub);
                 if (id == kNotTraced) return true;
                 if (inherited.count++ == 0) inherited = {stack, index, 1};
                 visit(id);
                 return true;
               });
}

bool innermost_is_running(pTHX) {
  const PERL_SI* stack = PL_curstackinfo;
  while (stack != nullptr && stack != inherited.stack) stack = stack->si_prev;
  return stack != nullptr && holds_inherited(*stack);
}

}  // namespace

void catch_up(pTHX) {
  const uint32_t now = session();
  const bool fresh = std::exchange(thread_session, now) != now;
  if (fresh) forget_subs();
  if (static bool started = false; !std::exchange(started, true) && !attached)
    agent.mark(wire::Mark::script_start, {});
  if (!attached || !is_tracing()) {
    inherited = {};
    return;
  }
  if (!fresh && innermost_is_running(aTHX)) return;
  // A return would have been seen.
  uint32_t count = inherited.count;
  inherit(aTHX_[](FunctionId /*id*/){});
  for (; count > inherited.count; --count) agent.leave(End::unwound, kInnermost);
  if (!fresh) return;
  OpenFrames frames;
  inherit(aTHX_[&](FunctionId id) { frames.add(id); });
}

void end_inherited(pTHX_ End end) {
  agent.leave(end, kInnermost);
  const Inherited ended = std::exchange(inherited, {});
  for_each_sub(ended.stack, ended.index - 1, [&](const PERL_SI* stack, I32 index, CV* sub) {
    if (id_of(aTHX_ sub) != kNotTraced) inherited = {stack, index, ended.count - 1};
    return inherited.stack == nullptr;
  });
}

void report_open_subs(pTHX) {
  OpenFrames frames;
  for_each_sub(PL_curstackinfo, cxstack_ix, [&](const PERL_SI* /*stack*/, I32 /*index*/, CV* sub) {
    const FunctionId id = define_sub(aTHX_ sub, key_of(sub));
    frames.add(id);
    inherited.count += id != kNotTraced ? 1 : 0;
    return true;
  });
}

}  // namespace stratrace::perl
