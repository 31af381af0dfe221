// Devel::Stratrace::Probes: call probes with the names and arguments of perldtrace's, and of the perl_dtrace
// provider's.
//
// Perl needs no watcher. Its ops go through gates, which cost one test until someone listens and then lead to
// the wrappers that an attach would divert them to.
#include "common/call_probes.h"
#include "perl/perl_api.h"

#include <XSUB.h>

// The semaphores lie side by side, so that one load tests them all.
#define PERL_SEMAPHORE(name) ".weak " name "\n.hidden " name "\n" name ": .zero 2\n"
asm(".pushsection .probes,\"aw\",@progbits\n.balign 8\nstratrace_perl_listeners:\n"  //
    PERL_SEMAPHORE("perl_sub__entry_semaphore") PERL_SEMAPHORE("perl_sub__return_semaphore")
        PERL_SEMAPHORE("perl_dtrace_function__entry_semaphore")
            PERL_SEMAPHORE("perl_dtrace_function__return_semaphore") ".popsection");
extern "C" [[gnu::visibility("hidden")]] const volatile uint64_t stratrace_perl_listeners;

#define PERL_PROBES(suffix, callee)                                                                        \
  STRATRACE_CALL_PROBE("perl", "sub__" suffix, "SSlS", "8@%0 8@%1 -8@%2 8@%3", "r"((callee).name.c_str()), \
                       "r"((callee).file.c_str()), "r"((callee).line), "r"((callee).owner.c_str()));       \
  STRATRACE_CALL_PROBE("perl_dtrace", "function__" suffix, "SSl", "8@%0 8@%1 -8@%2",                       \
                       "r"((callee).name.c_str()), "r"((callee).file.c_str()), "r"((callee).line))

namespace stratrace::call_probes {
namespace {

template <typename Result, int Which>
struct Gate {
  using Function = Result (*)(pTHX);
  static inline Function real;
  static inline Result (*wrapper)(void* interpreter, Function real);

  static Result pass(pTHX) {
    if (LIKELY(stratrace_perl_listeners == 0)) return real(aTHX);
#ifdef MULTIPLICITY
    return wrapper(aTHX, real);
#else
    return wrapper(nullptr, real);
#endif
  }

  // Puts the gate in `place`, with the wrapper that is meant for `function`.
  static void install(Function& place, Function function, std::span<const wire::Diversion> diversions) {
    for (const wire::Diversion& diversion : diversions) {
      if (diversion.function == reinterpret_cast<uint64_t>(function))
        wrapper = reinterpret_cast<decltype(wrapper)>(diversion.wrapper);
    }
    if (place != pass) real = std::exchange(place, pass);
  }
};

template <OPCODE... Ops>
struct OpGates {
  static void install(std::span<const wire::Diversion> diversions) {
    (Gate<OP*, Ops>::install(PL_ppaddr[Ops], PL_ppaddr[Ops], diversions), ...);
  }

  // For a tree that was compiled before that.
  static void redirect(OP* const root) {
    for (OP* op = root; op != nullptr;) {
      ((op->op_ppaddr = op->op_ppaddr == Gate<OP*, Ops>::real ? Gate<OP*, Ops>::pass : op->op_ppaddr), ...);
      if (op->op_type == OP_SUBST) redirect(cPMOPx(op)->op_pmreplrootu.op_pmreplroot);
      if ((op->op_flags & OPf_KIDS) != 0 && cUNOPx(op)->op_first != nullptr) {
        op = cUNOPx(op)->op_first;
        continue;
      }
      while (op != nullptr && op != root && !OpHAS_SIBLING(op)) op = op->op_sibparent;
      op = op == nullptr || op == root ? nullptr : OpSIBLING(op);
    }
  }
};

using Gates = OpGates<OP_ENTERSUB, OP_GOTO, OP_SORT>;

void redirect_compiled_code(pTHX) {
  Gates::redirect(PL_main_root);
  for (SV* arena = PL_sv_arenaroot; arena != nullptr; arena = static_cast<SV*>(SvANY(arena))) {
    for (SV* value = arena + 1; value < arena + SvREFCNT(arena); ++value) {
      if (SvTYPE(value) == SVt_PVCV && SvREFCNT(value) != 0 && !CvISXSUB(value))
        Gates::redirect(CvROOT(value));
    }
  }
}

// What is being compiled as the probes load has ops already, and can be reached only once it is whole.
peep_t real_peep;
void peep(pTHX_ OP* start) {
  real_peep(aTHX_ start);
  OP* root = start;
  while (root != nullptr && op_parent(root) != nullptr) root = op_parent(root);
  Gates::redirect(root);
}

}  // namespace

bool has_probes(const Callee& /*callee*/) { return true; }
void fire_entry(const Callee& callee) { PERL_PROBES("entry", callee); }
void fire_return(const Callee& callee) { PERL_PROBES("return", callee); }

}  // namespace stratrace::call_probes

// NOLINTNEXTLINE(bugprone-reserved-identifier): Perl derives the name from the module's.
extern "C" [[gnu::visibility("default")]] void boot_Devel__Stratrace__Probes(pTHX_ CV* /*unused*/) {
  using namespace stratrace::call_probes;
  dXSARGS;
  static const std::span<const stratrace::wire::Diversion> diversions = [] {
    switch_session(true);
    const auto found = attach_adapter(&api).diversions;
    stratrace::attached = false;  // Subs that are running when a listener comes are to have no return.
    Gates::install(found);
    return found;
  }();
  Gate<int, 0>::install(PL_runops, Perl_runops_standard, diversions);
  if (PL_peepp != peep) real_peep = std::exchange(PL_peepp, peep);
  redirect_compiled_code(aTHX);
  PERL_UNUSED_VAR(items);
  XSRETURN_YES;
}
