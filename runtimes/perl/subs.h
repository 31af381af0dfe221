// From a sub to its id.
#pragma once

#include "perl/perl_api.h"

namespace stratrace::perl {

// What makes two CVs the same function. Closures share it, and it changes when a sub is redefined or renamed,
// or when its memory is reused.
struct SubKey {
  const void* body;
  const void* name;
  const void* package;
  uint32_t pad_id;
  uint32_t name_hash;

  bool operator==(const SubKey&) const = default;
};

struct KnownSub {
  SubKey key;
  FunctionId id;
};

inline constexpr size_t kKnownSubs = 4096;
// A direct-mapped cache, made when the thread first calls a sub.
extern __thread KnownSub* known_subs;

FunctionId learn_sub(pTHX_ CV* sub, const SubKey& key, size_t place);
// This leaves the cache alone, and so allocates nothing.
FunctionId define_sub(pTHX_ CV* sub, const SubKey& key);
void forget_subs();

inline SubKey key_of(CV* sub) {
  // CvGV would turn a lean stash entry into a full glob.
  const XPVCV* fields = static_cast<XPVCV*>(SvANY(sub));
  const GV* glob = CvNAMED(sub) ? nullptr : fields->xcv_gv_u.xcv_gv;
  const HEK* name = CvNAMED(sub) ? fields->xcv_gv_u.xcv_hek : glob != nullptr ? GvNAME_HEK(glob) : nullptr;
  return {CvROOT(sub), name, glob != nullptr ? GvSTASH(glob) : CvSTASH(sub),
          CvISXSUB(sub) ? 0 : CvPADLIST(sub)->xpadl_id, name != nullptr ? HEK_HASH(name) : 0};
}

inline FunctionId id_of(pTHX_ CV* sub) {
  const SubKey key = key_of(sub);
  const size_t place = (reinterpret_cast<uintptr_t>(key.body) >> 3 ^ key.name_hash) % kKnownSubs;
  if (LIKELY(known_subs != nullptr && known_subs[place].key == key)) return known_subs[place].id;
  return learn_sub(aTHX_ sub, key, place);
}

// The sub that a value names or refers to, if that can be told without running any code.
CV* find_sub(pTHX_ SV* value);

// The sub that an entersub op is about to call, or null if it is going to fail. If finding it runs magic or
// overloading, the sub replaces the operand on the stack, so that nothing runs twice.
CV* resolve_callee(pTHX);
// The sub that runs when `sub` is called: itself, or its AUTOLOAD if it has no body. May be null.
CV* resolve_stub(pTHX_ CV* sub);

}  // namespace stratrace::perl
