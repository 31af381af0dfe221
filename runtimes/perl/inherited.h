// The subs that were running when a tracer attached.
//
// They have no closers, since nothing can be added in the middle of the save stack. So the thread remembers
// the innermost of them, and every hook first checks that its context is still there.
#pragma once

#include "perl/perl_api.h"

namespace stratrace::perl {

struct Inherited {
  const PERL_SI* stack;  // Null if there are none.
  I32 index;
  uint32_t count;
};

inline __thread Inherited inherited;

inline bool holds_inherited(const PERL_SI& stack) {
  return stack.si_cxix >= inherited.index && CxTYPE(&stack.si_cxstack[inherited.index]) == CXt_SUB;
}

void catch_up(pTHX);

// Call before anything is reported.
inline void keep_up(pTHX) {
  if (UNLIKELY(!is_in_step() || (inherited.stack != nullptr &&
                                 (inherited.stack != PL_curstackinfo || !holds_inherited(*PL_curstackinfo)))))
    catch_up(aTHX);
}

inline bool is_innermost_inherited(pTHX_ const PERL_CONTEXT* context) {
  return inherited.stack == PL_curstackinfo && context == &cxstack[inherited.index];
}

void end_inherited(pTHX_ End end);

// Safe wherever the interpreter is stopped.
void report_open_subs(pTHX);

// Sort subs and MULTICALL callbacks share one context for all their calls, and pass through no entersub. But
// each call starts a run loop at the sub's first op.
inline bool starts_callback(pTHX) {
  const PERL_CONTEXT* context = cxstack_ix < 0 ? nullptr : CX_CUR();
  return context != nullptr && CxTYPE(context) == CXt_SUB && CxMULTICALL(context) &&
         PL_op == CvSTART(context->blk_sub.cv);
}

}  // namespace stratrace::perl
