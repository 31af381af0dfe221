#include "perl/files.h"

#include "perl/frames.h"
#include "perl/inherited.h"

namespace stratrace::perl {
namespace {

// A file that is being found or compiled. It lives in load_file()'s frame, which outlasts its closer because
// `die` unwinds the save stack before it jumps.
struct Loading {
  Loading* outer;
  const PERL_SI* stack;
  I32 depth;
  I32 closer;
  void* token;
};

__thread Loading* loading;

void close_loading(pTHX_ void* argument) {
  loading = static_cast<Loading*>(argument)->outer;
  close_frame(static_cast<Loading*>(argument)->token, End::unwound);
}

void close_running(pTHX_ void* token) {
  const bool returned = PL_op != nullptr && (PL_op->op_type == OP_LEAVEEVAL || PL_op->op_type == OP_RETURN);
  close_frame(token, returned ? End::returned : End::unwound);
}

// Passes the frame to the file's own context, or ends it if there is nothing to run.
void finish_loading(pTHX) {
  const Loading& done = *loading;
  loading = done.outer;
  disarm(aTHX_ done.closer, close_loading);
  if (cxstack_ix > done.depth) {
    push_closer(aTHX_ close_running, done.token);
  } else {
    close_frame(done.token, End::returned);
  }
}

// kNotTraced if there is nothing to load: the operand is a version, or a file that is loaded already.
FunctionId id_of_file(pTHX_ SV* operand) {
  const bool is_require = PL_op->op_type == OP_REQUIRE;
  if (is_require && (SvNIOKp(operand) || SvVOK(operand))) return kNotTraced;
  // Asking an object or a tied scalar for its text would run code.
  const bool plain = SvPOK(operand) && !SvGMAGICAL(operand);
  const std::string_view path = plain ? std::string_view(SvPVX_const(operand), SvCUR(operand)) : "(computed)";
  HV* loaded = GvHV(PL_incgv);
  if (is_require && plain && loaded != nullptr && !SvRMAGICAL(loaded) &&
      hv_exists(loaded, path.data(), path.size())) {
    return kNotTraced;
  }
  return define_loading(wire::Layer::perl, is_require ? "require" : "do", path);
}

}  // namespace

OP* load_file(pTHX) {
  keep_up(aTHX);
  const Perl_ppaddr_t load = real_op[PL_op->op_type];
  const FunctionId id = id_of_file(aTHX_ * PL_stack_sp);
  if (id == kNotTraced) return load(aTHX);
  Loading file{loading, PL_curstackinfo, cxstack_ix, 0, session_token()};
  file.closer = push_closer(aTHX_ close_loading, &file);
  loading = &file;
  agent.enter(id);
  OP* next = load(aTHX);
  if (loading == &file) finish_loading(aTHX);
  return next;
}

void catch_up_with_loading(pTHX) {
  if (loading == nullptr || loading->stack != PL_curstackinfo) return;
  // Code that runs during the compilation has contexts of its own.
  if (cxstack_ix == loading->depth ||
      (cxstack_ix == loading->depth + 1 && CxTYPE(CX_CUR()) == CXt_EVAL && PL_op == PL_eval_start)) {
    finish_loading(aTHX);
  }
}

}  // namespace stratrace::perl
