// Opening and closing frames.
//
// A frame closes from a *closer*: an entry on the save stack, which Perl unwinds however the frame is left,
// be it by returning, `die`, `last`, `goto` or `exit`. The closer is the frame's first entry, so the frame is
// still open while its lexicals are destroyed.
#pragma once

#include "perl/perl_api.h"

namespace stratrace::perl {

// What each op did before the adapter wrapped it.
inline Perl_ppaddr_t real_op[MAXO];

using Closer = DESTRUCTORFUNC_t;
inline constexpr I32 kCloserSize = 3;

// A frame that was opened for an earlier tracer is not this one's to close.
inline void* session_token() { return reinterpret_cast<void*>(uintptr_t{thread_session}); }
inline void close_frame(void* token, End end) {
  if (LIKELY(reinterpret_cast<uintptr_t>(token) == session())) agent.leave(end, kInnermost);
}

// SAVEDESTRUCTOR_X, without the call. Returns the closer's place.
inline I32 push_closer(pTHX_ Closer closer, void* argument = session_token()) {
  const I32 place = PL_savestack_ix;
  dSS_ADD;
  SS_ADD_DXPTR(closer);
  SS_ADD_PTR(argument);
  SS_ADD_UV(SAVEt_DESTRUCTOR_X);
  SS_ADD_END(kCloserSize);
  return place;
}

// False if the closer has run already: some XS subs leave their caller's scope.
inline bool disarm(pTHX_ I32 place, Closer closer) {
  if (PL_savestack_ix < place + kCloserSize || PL_savestack[place].any_dxptr != closer) return false;
  PL_savestack[place].any_dxptr = [](pTHX_ void* /*unused*/) {};
  if (PL_savestack_ix == place + kCloserSize) PL_savestack_ix = place;
  return true;
}

inline void close_unwound(pTHX_ void* token) { close_frame(token, End::unwound); }

// Runs `body` as a frame that has no context of its own.
template <typename Body>
void bracket(pTHX_ FunctionId id, Body body) {
  if (id == kNotTraced) return body();
  void* const token = session_token();
  const I32 place = push_closer(aTHX_ close_unwound, token);
  agent.enter(id);
  body();
  if (disarm(aTHX_ place, close_unwound)) close_frame(token, End::returned);
}

}  // namespace stratrace::perl
