#include <pthread.h>
#include <sys/mman.h>

#include "perl/subs.h"

namespace stratrace::perl {
namespace {

void append_name(Name& text, const HEK* name) {
  if (name == nullptr) {
    text << "__ANON__";
    return;
  }
  for (const char c : std::string_view(HEK_KEY(name), HEK_LEN(name))) {
    const auto code = static_cast<unsigned char>(c);
    if (code < 0x80 || HEK_UTF8(name)) {
      text << c;
    } else {  // Latin-1
      text << static_cast<char>(0xc0 | code >> 6) << static_cast<char>(0x80 | (code & 0x3f));
    }
  }
}

// Perl keeps no line for a sub as such, so this is the line of its first statement, if it has one.
const COP* first_statement(const OP* op) {
  for (int steps = 0; op != nullptr && steps < 16; op = op->op_next, ++steps) {
    if (op->op_type == OP_NEXTSTATE || op->op_type == OP_DBSTATE) return reinterpret_cast<const COP*>(op);
  }
  return nullptr;
}

std::string_view text_of(const char* text) { return text == nullptr ? "" : text; }

constexpr size_t kCacheSize = kKnownSubs * sizeof(KnownSub);

void make_cache() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static pthread_key_t owner;
  pthread_once(&once, [] {
    pthread_key_create(&owner, [](void* cache) {
      known_subs = nullptr;
      quietly([&] { munmap(cache, kCacheSize); });
    });
  });
  void* cache = mmap(nullptr, kCacheSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (cache == MAP_FAILED) return;
  known_subs = static_cast<KnownSub*>(cache);
  pthread_setspecific(owner, cache);
}

CV* as_sub(SV* value) { return value != nullptr && SvTYPE(value) == SVt_PVCV ? MUTABLE_CV(value) : nullptr; }

CV* autoloader(pTHX_ HV* package) {
  GV* glob = package == nullptr ? nullptr : gv_fetchmeth_pvn(package, "AUTOLOAD", 8, -1, 0);
  CV* sub = glob == nullptr ? nullptr : GvCV(glob);
  return sub != nullptr && CvROOT(sub) != nullptr ? sub : nullptr;
}

}  // namespace

__thread KnownSub* known_subs;

FunctionId define_sub(pTHX_ CV* sub, const SubKey& key) {
  Name name;
  auto* package = static_cast<HV*>(const_cast<void*>(key.package));
  append_name(name, package == nullptr ? nullptr : HvNAME_HEK(package));
  name << "::";
  append_name(name, static_cast<const HEK*>(key.name));
  if (CvISXSUB(sub)) return agent.define(wire::Layer::perl, name.view(), text_of(CvFILE(sub)), 0);

  const COP* statement = first_statement(CvSTART(sub));
  const GV* glob = CvNAMED(sub) ? nullptr : CvGV(sub);
  const line_t line = statement != nullptr                                       ? CopLINE(statement)
                      : glob != nullptr && !CvANON(sub) && GvGP(glob) != nullptr ? GvLINE(glob)
                                                                                 : 0;
  return agent.define(wire::Layer::perl, name.view(), text_of(CvFILE(sub)), line);
}

void forget_subs() {
  if (known_subs != nullptr) quietly([] { madvise(known_subs, kCacheSize, MADV_DONTNEED); });
}

FunctionId learn_sub(pTHX_ CV* sub, const SubKey& key, size_t place) {
  FunctionId id = kNotTraced;
  quietly([&] {
    if (known_subs == nullptr) make_cache();
    id = define_sub(aTHX_ sub, key);
    if (known_subs != nullptr) known_subs[place] = {key, id};
  });
  return id;
}

CV* resolve_stub(pTHX_ CV* sub) {
  while (sub != nullptr && CvROOT(sub) == nullptr) {
    if (CvANON(sub) || CvNAMED(sub) || !CvHASGV(sub)) return nullptr;
    GV* glob = CvGV(sub);
    if (GvCV(glob) == sub) return autoloader(aTHX_ GvSTASH(glob));
    sub = GvCV(glob);
  }
  return sub;
}

CV* find_sub(pTHX_ SV* value) {
  if (SvTYPE(value) == SVt_PVCV) return MUTABLE_CV(value);
  if (isGV_with_GP(value)) return GvCVu(MUTABLE_GV(value));
  if (SvGMAGICAL(value) || (SvROK(value) && SvAMAGIC(value))) return nullptr;
  if (SvROK(value)) return as_sub(SvRV(value));
  return SvPOK(value) ? get_cvn_flags(SvPVX_const(value), SvCUR(value), SvUTF8(value)) : nullptr;
}

CV* resolve_callee(pTHX) {
  SV* operand = *PL_stack_sp;
  if (operand == nullptr || SvTYPE(operand) == SVt_PVAV || SvTYPE(operand) == SVt_PVHV) return nullptr;
  if (SvTYPE(operand) == SVt_PVCV) return resolve_stub(aTHX_ MUTABLE_CV(operand));
  if (isGV_with_GP(operand) && GvCVu(MUTABLE_GV(operand)) == nullptr)
    return autoloader(aTHX_ GvSTASH(MUTABLE_GV(operand)));
  if (!isGV_with_GP(operand) && SvGMAGICAL(operand)) operand = replace_operand(aTHX_ sv_mortalcopy(operand));
  if (SvROK(operand) && SvAMAGIC(operand)) {
    CV* sub = as_sub(SvRV(amagic_deref_call(operand, to_cv_amg)));
    // Given an array, entersub dies with the message that is due.
    operand = replace_operand(aTHX_ sub != nullptr ? MUTABLE_SV(sub) : sv_2mortal(MUTABLE_SV(newAV())));
  }
  const bool by_name = SvTYPE(operand) < SVt_PVGV && SvPOK(operand);
  if (by_name && (PL_op->op_private & HINT_STRICT_REFS) != 0) return nullptr;
  // entersub is about to declare it too.
  if (by_name) get_cvn_flags(SvPVX_const(operand), SvCUR(operand), GV_ADD | SvUTF8(operand));
  return resolve_stub(aTHX_ find_sub(aTHX_ operand));
}

}  // namespace stratrace::perl
