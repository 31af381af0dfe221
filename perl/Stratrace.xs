// The part of Devel::Stratrace that is over core/usdt. Perl dies by longjmp, so nothing that has a destructor is
// live across a call that may.
#include "usdt/package.h"
#include "usdt/provider.h"
#include "usdt/region.h"
#include "usdt/spans.h"

#include <memory>

// A Perl that was built against a glibc before 2.26 asks for a header that has since gone.
#include <config.h>
#if !__has_include(<xlocale.h>)
#undef I_XLOCALE
#endif

#define PERL_NO_GET_CONTEXT
#define XS_VERSION "v" STRATRACE_VERSION
#include <EXTERN.h>
#include <perl.h>
#include <XSUB.h>

extern "C" [[gnu::visibility("default")]] void boot_Devel__Stratrace(pTHX_ CV* cv);

namespace {

namespace usdt = stratrace::usdt;
namespace wire = stratrace::wire;

// An object's C++ side is in its magic, where Perl code cannot forge it.
const MGVTBL kProbe{};
const MGVTBL kSpan{};
const MGVTBL kRegion{};

SV* wrap(pTHX_ const MGVTBL& kind, const void* value, const char* package) {
  SV* object = newSV_type(SVt_PVMG);
  sv_magicext(object, nullptr, PERL_MAGIC_ext, &kind, static_cast<const char*>(value), 0);
  return sv_bless(newRV_noinc(object), gv_stashpv(package, GV_ADD));
}

MAGIC& magic_of(pTHX_ SV* self, const MGVTBL& kind) {
  MAGIC* magic = SvROK(self) && SvTYPE(SvRV(self)) == SVt_PVMG ? SvMAGIC(SvRV(self)) : nullptr;
  while (magic != nullptr && magic->mg_virtual != &kind) magic = magic->mg_moremagic;
  if (magic == nullptr) croak("Devel::Stratrace: this method needs an object of its own class");
  return *magic;
}

const usdt::Probe& probe_of(pTHX_ SV* self) {
  return *reinterpret_cast<const usdt::Probe*>(magic_of(aTHX_ self, kProbe).mg_ptr);
}

std::string_view text_of(pTHX_ SV* value) {
  STRLEN size = 0;
  const char* text = SvPV_nomg(value, size);
  return {text, size};
}

bool is_integer(pTHX_ SV* value) {
  if (SvIOK(value)) return !SvIsUV(value) || SvUVX(value) <= IV_MAX;
  if (SvROK(value) || !looks_like_number(value)) return false;
  UV magnitude = 0;
  const int form = SvPOK(value) ? grok_number(SvPVX(value), SvCUR(value), &magnitude) : 0;
  if (form == IS_NUMBER_IN_UV) return magnitude <= IV_MAX;
  const NV number = SvNV_nomg(value);
  return number == Perl_floor(number) && number >= -0x1p63 && number < 0x1p63;
}

// Magic and overloading run once, whether or not anyone listens.
SV* checked_slowly(pTHX_ const usdt::Probe& probe, unsigned index, SV* value) {
  value = sv_mortalcopy_flags(value, SV_GMAGIC | SV_NOSTEAL);
  if (SvAMAGIC(value)) {
    SV* object = std::exchange(value, sv_newmortal());
    sv_copypv(value, object);
  }
  const bool string = probe.is_string(index);
  if (string ? !SvOK(value) || SvROK(value) : !is_integer(aTHX_ value)) {
    croak("argument %u of probe %s must be %s", index + 1, probe.name.c_str(),
          string ? "a string" : "a signed 64-bit integer");
  }
  return value;
}

[[gnu::noinline]] void fire_checked(pTHX_ const usdt::Probe& probe, SV* const* values) {
  usdt::Firing firing(probe);
  for (unsigned i = 0; i < probe.argument_count; ++i) {
    // The check of a later argument may have run code that changed this one, hence the general conversions.
    probe.is_string(i) ? firing.add(text_of(aTHX_ values[i])) : firing.add(SvIV_nomg(values[i]));
  }
  firing.fire();
}

void end_span(pTHX_ SV* self, wire::End end) {
  usdt::end_span(reinterpret_cast<uint64_t>(std::exchange(magic_of(aTHX_ self, kSpan).mg_ptr, nullptr)), end);
}

SV* begin_span(pTHX_ SV* name) {
  SvGETMAGIC(name);
  if (!SvOK(name)) croak("a span needs a name");
  const uint64_t number = usdt::begin_span(wire::Layer::perl, text_of(aTHX_ name));
  return sv_2mortal(wrap(aTHX_ kSpan, reinterpret_cast<void*>(number), "Devel::Stratrace::Span"));
}

}  // namespace

MODULE = Devel::Stratrace  PACKAGE = Devel::Stratrace

const char*
command()
  CODE:
    RETVAL = usdt::command_path().c_str();
  OUTPUT:
    RETVAL

void
_load_provider(SV* name, ...)
  PPCODE:
    const std::vector<usdt::Probe>* probes = nullptr;
    const usdt::Failure failure = usdt::attempt([&] {
      std::vector<usdt::ProbeDeclaration> declared;
      for (I32 i = 1; i + 1 < items; i += 2)
        declared.push_back({std::string(text_of(aTHX_ ST(i))), std::string(text_of(aTHX_ ST(i + 1)))});
      probes = &usdt::load_provider(std::string(text_of(aTHX_ name)), declared);
    });
    mXPUSHs(newSVpv(failure.message.c_str(), 0));
    for (size_t i = 0; !failure && i < probes->size(); ++i)
      mXPUSHs(wrap(aTHX_ kProbe, &(*probes)[i], "Devel::Stratrace::Probe"));

void
_start_region(SV* file, ...)
  PPCODE:
    usdt::Region* region = nullptr;
    const usdt::Failure failure = usdt::attempt([&] {
      std::vector<std::string> options;
      for (I32 i = 1; i < items; ++i) options.emplace_back(text_of(aTHX_ ST(i)));
      region = new usdt::Region(std::string(text_of(aTHX_ file)), options);
    });
    mXPUSHs(newSVpv(failure.message.c_str(), 0));
    if (!failure) mXPUSHs(wrap(aTHX_ kRegion, region, "Devel::Stratrace::Recording"));

void
span(SV* name, SV* code = nullptr)
  PPCODE:
    const I32 context = GIMME_V;
    if (code == nullptr && context == G_VOID) croak("a span needs a block, or its guard must be kept");
    SV* guard = begin_span(aTHX_ name);
    if (code == nullptr) {
      XPUSHs(guard);
      XSRETURN(1);
    }
    ENTER;
    SAVEFREESV(SvREFCNT_inc_simple_NN(guard));  // die frees temporaries first.
    SAVEDESTRUCTOR_X([](pTHX_ void* it) { end_span(aTHX_ static_cast<SV*>(it), wire::End::unwound); },
                     guard);
    PUSHMARK(SP);
    PUTBACK;
    const I32 count = call_sv(code, context);
    end_span(aTHX_ guard, wire::End::returned);
    LEAVE;
    XSRETURN(count);

MODULE = Devel::Stratrace  PACKAGE = Devel::Stratrace::Recording

void
stop(SV* self)
  ALIAS:
    DESTROY = 1
  CODE:
    auto* region = reinterpret_cast<usdt::Region*>(std::exchange(magic_of(aTHX_ self, kRegion).mg_ptr, nullptr));
    const usdt::Failure failure = usdt::attempt([region] {
      if (region != nullptr) std::unique_ptr<usdt::Region>(region)->stop();
    });
    if (failure) (ix == 0 ? Perl_croak : Perl_warn)(aTHX_ "%s", failure.message.c_str());

MODULE = Devel::Stratrace  PACKAGE = Devel::Stratrace::Span

void
DESTROY(SV* self)
  CODE:
    end_span(aTHX_ self, wire::End::returned);

MODULE = Devel::Stratrace  PACKAGE = Devel::Stratrace::Probe

void
fire(SV* self, ...)
  CODE:
    const usdt::Probe& probe = probe_of(aTHX_ self);
    if (items - 1 != static_cast<I32>(probe.argument_count)) {
      croak("probe %s takes %u argument%s, not %d", probe.name.c_str(), probe.argument_count,
            probe.argument_count == 1 ? "" : "s", static_cast<int>(items - 1));
    }
    SV* values[USDT_MAX_ARGUMENTS];
    for (unsigned i = 0; i < probe.argument_count; ++i) {
      SV* value = ST(i + 1);
      const U32 usual = probe.is_string(i) ? SVf_POK : SVf_IOK;
      const bool plain = (SvFLAGS(value) & (usual | SVf_IVisUV | SVs_GMG | SVf_ROK)) == usual;
      values[i] = LIKELY(plain) ? value : checked_slowly(aTHX_ probe, i, value);
    }
    if (probe.enabled()) fire_checked(aTHX_ probe, values);

bool
enabled(SV* self)
  CODE:
    RETVAL = probe_of(aTHX_ self).enabled();
  OUTPUT:
    RETVAL

const char*
name(SV* self)
  CODE:
    RETVAL = probe_of(aTHX_ self).name.c_str();
  OUTPUT:
    RETVAL
