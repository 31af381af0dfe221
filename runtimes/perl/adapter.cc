// The Perl adapter. It wraps the ops that enter subs, and the run loop; frames.h says how frames end.
#include <unistd.h>

#include <array>
#include <utility>

#include "perl/files.h"
#include "perl/frames.h"
#include "perl/inherited.h"
#include "perl/subs.h"

namespace stratrace::perl {
namespace {

runops_proc_t real_run_loop;
bool ops_are_wrapped;

// `goto` unwinds the old frame and runs an XS sub in one step. To get between the two, the XS sub's body is
// diverted for that instant.
__thread struct {
  CV* target;
  XSUBADDR_t body;  // Not null while the diversion is in place.
} going_to;

void run_goto_target(pTHX_ CV* sub) {
  const XSUBADDR_t body = CvXSUB(sub) = std::exchange(going_to.body, nullptr);
  bracket(aTHX_ id_of(aTHX_ sub), [&] { body(aTHX_ sub); });
}

void divert_goto() {
  CV* target = std::exchange(going_to.target, nullptr);
  if (target != nullptr && going_to.body == nullptr)
    going_to.body = std::exchange(CvXSUB(target), run_goto_target);
}

// How the current context is being left, while its part of the save stack is unwound.
inline End how_leaving(pTHX_ const PERL_CONTEXT& context, const OP* last_op) {
  if (PL_op == last_op) return End::returned;
  if (PL_op == nullptr) return End::unwound;
  if (PL_op->op_type == OP_RETURN && (context.blk_u16 & kLeavingByReturn) != 0) return End::returned;
  return PL_op->op_type == OP_GOTO && (context.blk_u16 & kLeavingByGoto) != 0 ? End::replaced : End::unwound;
}

void close_sub(pTHX_ void* token) {
  const PERL_CONTEXT* context = cxstack_ix < 0 ? nullptr : CX_CUR();
  const bool is_sub = context != nullptr && CxTYPE(context) == CXt_SUB && context->blk_sub.cv != nullptr;
  const End end = is_sub ? how_leaving(aTHX_ * context, CvROOT(context->blk_sub.cv)) : End::unwound;
  close_frame(token, end);
  if (UNLIKELY(end == End::replaced)) divert_goto();
}

inline void open_sub(pTHX_ CV* sub) {
  const FunctionId id = id_of(aTHX_ sub);
  if (id == kNotTraced) return;
  push_closer(aTHX_ close_sub);
  agent.enter(id);
}

OP* enter_sub(pTHX) {
  keep_up(aTHX);
  // As entersub itself does, take the usual cases first.
  SV* operand = *PL_stack_sp;
  if (LIKELY(operand != nullptr)) {
    if ((SvFLAGS(operand) & (SVf_ROK | SVs_GMG)) == SVf_ROK && !SvOBJECT(SvRV(operand))) {
      operand = SvRV(operand);
    } else if (SvTYPE(operand) == SVt_PVGV && isGV_with_GP(operand)) {
      operand = MUTABLE_SV(GvCVu(MUTABLE_GV(operand)));
    }
  }
  const bool plain =
      operand != nullptr && SvTYPE(operand) == SVt_PVCV && CvROOT(MUTABLE_CV(operand)) != nullptr;
  CV* sub = LIKELY(plain) ? MUTABLE_CV(operand) : resolve_callee(aTHX);

  // Under the debugger, DB::sub is what gets called.
  const bool debugged = (PL_op->op_private & OPpENTERSUB_DB) != 0 && GvCV(PL_DBsub) != nullptr;
  if (sub != nullptr && CvISXSUB(sub) && (!debugged || CvNODEBUG(sub))) {
    OP* next = nullptr;
    bracket(aTHX_ id_of(aTHX_ sub), [&] { next = real_op[OP_ENTERSUB](aTHX); });
    return next;
  }
  const I32 depth = cxstack_ix;
  OP* next = real_op[OP_ENTERSUB](aTHX);
  if (LIKELY(cxstack_ix > depth && CxTYPE(CX_CUR()) == CXt_SUB)) open_sub(aTHX_ CX_CUR()->blk_sub.cv);
  return next;
}

OP* return_from_sub(pTHX) {
  PERL_CONTEXT* context = current_sub_context(aTHX);
  if (context != nullptr && CxTYPE(context) == CXt_SUB) context->blk_u16 |= kLeavingByReturn;
  return real_op[OP_RETURN](aTHX);
}

OP* go_to(pTHX) {
  if ((PL_op->op_flags & OPf_STACKED) == 0) return real_op[OP_GOTO](aTHX);
  keep_up(aTHX);
  if (SvGMAGICAL(*PL_stack_sp)) replace_operand(aTHX_ sv_mortalcopy(*PL_stack_sp));
  const SV* operand = *PL_stack_sp;
  PERL_CONTEXT* context = current_sub_context(aTHX);
  if (!SvROK(operand) || SvTYPE(SvRV(operand)) != SVt_PVCV || context == nullptr ||
      CxTYPE(context) != CXt_SUB || CxMULTICALL(context)) {
    return real_op[OP_GOTO](aTHX);
  }

  CV* target = resolve_stub(aTHX_ MUTABLE_CV(SvRV(operand)));
  if (target != nullptr) context->blk_u16 |= kLeavingByGoto;  // Otherwise it is about to die.
  const I32 depth = PL_curstackinfo->si_cxsubix;
  // A tied @_ could die with the diversion in place.
  const bool divert =
      target != nullptr && CvISXSUB(target) && (GvAV(PL_defgv) == nullptr || !SvRMAGICAL(GvAV(PL_defgv)));
  going_to.target = divert ? target : nullptr;
  const bool was_inherited = target != nullptr && is_innermost_inherited(aTHX_ context);
  if (was_inherited) end_inherited(aTHX_ End::replaced);
  if (was_inherited || id_of(aTHX_ context->blk_sub.cv) == kNotTraced) divert_goto();
  OP* next = real_op[OP_GOTO](aTHX);
  if (cxstack_ix == depth) {  // A Perl sub has taken over the context.
    CX_CUR()->blk_u16 &= ~kLeavingByGoto;
    open_sub(aTHX_ CX_CUR()->blk_sub.cv);
  }
  return next;
}

// sort calls an XS comparator's body directly, so it is given a stand-in.
void compare_by_xs(pTHX_ CV* stand_in) {
  CV* sub = static_cast<CV*>(CvXSUBANY(stand_in).any_ptr);
  bracket(aTHX_ id_of(aTHX_ sub), [&] { CvXSUB(sub)(aTHX_ sub); });
}

OP* sort_list(pTHX) {
  if ((PL_op->op_flags & (OPf_STACKED | OPf_SPECIAL)) != OPf_STACKED) return real_op[OP_SORT](aTHX);
  CV* sub = find_sub(aTHX_ PL_stack_base[TOPMARK + 1]);
  if (sub != nullptr && CvISXSUB(sub) && CvXSUB(sub) != nullptr) {
    CV* stand_in = nullptr;
    quietly([&] { stand_in = newXS(nullptr, compare_by_xs, "stratrace"); });
    CvXSUBANY(stand_in).any_ptr = sv_2mortal(SvREFCNT_inc_simple_NN(MUTABLE_SV(sub)));
    PL_stack_base[TOPMARK + 1] = sv_2mortal(MUTABLE_SV(stand_in));
  }
  return real_op[OP_SORT](aTHX);
}

int run_ops(pTHX) {
  keep_up(aTHX);
  catch_up_with_loading(aTHX);
  if (!starts_callback(aTHX)) return real_run_loop(aTHX);
  bracket(aTHX_ id_of(aTHX_ CX_CUR()->blk_sub.cv), [&] { real_run_loop(aTHX); });
  return 0;
}

// Null before the thread has an interpreter, and once that is being destroyed.
__thread COP* const* current_statement;

int run_loop(pTHX) {
  // A thread that joins another runs that one's destructors.
  COP* const* outer = std::exchange(current_statement, &PL_curcop);
  run_ops(aTHX);
  current_statement = outer;
  return 0;
}

wire::ScriptLine locate() {
  const COP* statement = current_statement != nullptr ? *current_statement : nullptr;
  if (statement == nullptr || CopFILE(statement) == nullptr) return {};
  return {CopLINE(statement), CopFILE(statement)};
}

constexpr std::pair<OPCODE, Perl_ppaddr_t> kWrappers[] = {
    {OP_ENTERSUB, enter_sub}, {OP_RETURN, return_from_sub}, {OP_GOTO, go_to},
    {OP_SORT, sort_list},     {OP_REQUIRE, load_file},      {OP_DOFILE, load_file}};

// Called as each interpreter starts to parse. One cloned for a thread inherits all this.
void start([[maybe_unused]] void* interpreter) {
  dTHXa(interpreter);
  if (attached && !ops_are_wrapped) return;  // The diversions serve it.
  if (!std::exchange(ops_are_wrapped, true)) {
    real_run_loop = PL_runops;
    for (const auto& [op, wrapper] : kWrappers) real_op[op] = std::exchange(PL_ppaddr[op], wrapper);
  }
  if (PL_runops == real_run_loop) PL_runops = run_loop;
  current_statement = &PL_curcop;
  call_atexit(
      [](pTHX_ void* /*unused*/) {
        if (current_statement == &PL_curcop) current_statement = nullptr;
      },
      nullptr);
  agent.set_locator(wire::Layer::perl, locate);
}

// Code that is compiled already holds the addresses of Perl's own functions, so after an attach those
// functions are diverted to the wrappers. No op is changed, and so none has to be changed back.

template <OPCODE Op, Perl_ppaddr_t Wrapper, OPCODE Twin = Op>
OP* diverted_op([[maybe_unused]] void* interpreter, Perl_ppaddr_t real) {
  dTHXa(interpreter);
  real_op[Op] = real;
  real_op[Twin] = real;
  return Wrapper(aTHX);
}

OP* diverted_leaving([[maybe_unused]] void* interpreter, Perl_ppaddr_t real) {
  dTHXa(interpreter);
  keep_up(aTHX);
  if (LIKELY(!is_innermost_inherited(aTHX_ CX_CUR()))) return real(aTHX);
  void* const token = session_token();
  OP* next = real(aTHX);
  if (token == session_token() && is_in_step()) end_inherited(aTHX_ End::returned);
  return next;
}

int diverted_run_loop([[maybe_unused]] void* interpreter, runops_proc_t real) {
  dTHXa(interpreter);
  real_run_loop = real;
  return run_loop(aTHX);
}

int diverted_destruction(PerlInterpreter* interpreter, int (*real)(PerlInterpreter*)) {
  dTHXa(interpreter);
  if (current_statement == &PL_curcop) current_statement = nullptr;
  return real(interpreter);
}

void join_thread() {
  inherited = {};
  current_statement = nullptr;
#ifdef MULTIPLICITY
  dTHXa((PL_curinterp != nullptr ? PERL_GET_CONTEXT : nullptr));
  if (aTHX == nullptr) return;
#else
  if (PL_curinterp == nullptr || gettid() != getpid()) return;
#endif
  if (PL_curstackinfo == nullptr || PL_phase == PERL_PHASE_DESTRUCT) return;
  current_statement = &PL_curcop;
  report_open_subs(aTHX);
}

template <typename Function, typename Wrapper>
wire::Diversion divert(Function* function, Wrapper* wrapper) {
  return {reinterpret_cast<uint64_t>(function), reinterpret_cast<uint64_t>(wrapper)};
}

wire::Attachment attach() {
  static std::array<wire::Diversion, 9> diversions;
  diversions = {divert(PL_ppaddr[OP_LEAVESUB], diverted_leaving),
                divert(PL_ppaddr[OP_LEAVESUBLV], diverted_leaving),
                divert(perl_destruct, diverted_destruction),
                // The rest are for a Perl that was not launched with the wrappers.
                divert(PL_ppaddr[OP_ENTERSUB], diverted_op<OP_ENTERSUB, enter_sub>),
                divert(PL_ppaddr[OP_RETURN], diverted_op<OP_RETURN, return_from_sub>),
                divert(PL_ppaddr[OP_GOTO], diverted_op<OP_GOTO, go_to>),
                divert(PL_ppaddr[OP_SORT], diverted_op<OP_SORT, sort_list>),
                divert(PL_ppaddr[OP_REQUIRE], diverted_op<OP_REQUIRE, load_file, OP_DOFILE>),
                divert(Perl_runops_standard, diverted_run_loop)};
  agent.set_locator(wire::Layer::perl, locate);
  return {true, nullptr, std::span(diversions).first(ops_are_wrapped ? 3 : diversions.size()), join_thread};
}

}  // namespace
}  // namespace stratrace::perl

STRATRACE_ADAPTER(stratrace::perl::kAbi, stratrace::perl::start, stratrace::perl::attach)
