// Perl's headers, and what differs between its versions. Include this last: it defines many macros.
#pragma once

#include "common/adapter.h"

// A Perl that was built against a glibc before 2.26 asks for a header that has since gone.
#include <config.h>
#if !__has_include(<xlocale.h>)
#undef I_XLOCALE
#endif

#define PERL_NO_GET_CONTEXT
#include <EXTERN.h>
#include <perl.h>

#ifdef PERL_RC_STACK
#error "Perls built with a reference-counted stack are not supported"
#endif

namespace stratrace::perl {

#ifdef MULTIPLICITY
inline constexpr unsigned kStateSize = sizeof(PerlInterpreter);
#else
inline constexpr unsigned kStateSize = 0;
#endif

// As core/probes/interpreters.cc spells it.
inline constexpr auto kAbi = ShortText<48>() << "perl " << unsigned{PERL_REVISION} << '.'
                                             << unsigned{PERL_VERSION} << " state " << kStateSize;

// Bits of a sub context's blk_u16 that Perl does not use. They say how the sub is being left.
inline constexpr U16 kLeavingByReturn = 0x8000;
inline constexpr U16 kLeavingByGoto = 0x4000;

// Puts `value` on top of the stack, in place of the op's operand.
inline SV* replace_operand(pTHX_ SV* value) { return *PL_stack_sp = value; }

// The context of the innermost sub, eval string or format on the current stack, or null.
inline PERL_CONTEXT* current_sub_context(pTHX) {
  const I32 index = PL_curstackinfo->si_cxsubix;
  return index < 0 ? nullptr : &cxstack[index];
}

}  // namespace stratrace::perl
