// stratrace/native: the part of the gem that is over core/usdt. Ruby raises by longjmp, so nothing that has a
// destructor is live across a call that may.
#include "usdt/package.h"
#include "usdt/provider.h"
#include "usdt/region.h"
#include "usdt/spans.h"

#include <bit>
#include <memory>

#include <ruby.h>
#include <ruby/thread.h>

namespace stratrace::ruby {
namespace {

VALUE probe_class;
VALUE error_class;

const rb_data_type_t kProbeType{.wrap_struct_name = "Stratrace::Probe",
                                .flags = RUBY_TYPED_FREE_IMMEDIATELY | RUBY_TYPED_FROZEN_SHAREABLE};

// The class has no allocator, so every instance is one of ours.
const usdt::Probe& probe_of(VALUE self) { return *static_cast<const usdt::Probe*>(RTYPEDDATA_DATA(self)); }

std::string_view text_of(VALUE value) {
  if (!RB_TYPE_P(value, T_STRING)) value = rb_sym2str(value);
  return {RSTRING_PTR(value), static_cast<size_t>(RSTRING_LEN(value))};
}

void raise_if(const usdt::Failure& failure) {
  if (!failure) return;
  rb_raise(failure.cause == usdt::Failure::Cause::caller ? rb_eArgError : error_class, "%s",
           failure.message.c_str());
}

[[gnu::noinline]] void check_slowly(const usdt::Probe& probe, int index, VALUE value) {
  const bool string = probe.is_string(index);
  if (string ? RB_TYPE_P(value, T_STRING) || RB_SYMBOL_P(value) : RB_INTEGER_TYPE_P(value)) {
    if (!string) NUM2LL(value);  // Raises RangeError.
    return;
  }
  rb_raise(rb_eTypeError, "argument %d of probe %s must be %s, not %" PRIsVALUE, index + 1,
           probe.name.c_str(), string ? "a String or Symbol" : "an Integer", rb_obj_class(value));
}

[[gnu::noinline]] VALUE fire_slowly(int count, const VALUE* values, const usdt::Probe& probe) {
  if (count != static_cast<int>(probe.argument_count)) {
    rb_raise(rb_eArgError, "probe %s takes %u argument%s, not %d", probe.name.c_str(), probe.argument_count,
             probe.argument_count == 1 ? "" : "s", count);
  }
  for (int i = 0; i < count; ++i) check_slowly(probe, i, values[i]);
  if (!probe.enabled()) return Qnil;
  usdt::Firing firing(probe);
  for (int i = 0; i < count; ++i)
    probe.is_string(i) ? firing.add(text_of(values[i])) : firing.add(NUM2LL(values[i]));
  firing.fire();
  return Qnil;
}

// The arguments are checked even when no one listens, so that tracing never makes a program fail.
[[gnu::always_inline]] inline VALUE fire_as(int wanted, unsigned strings, int count, VALUE* values,
                                            VALUE self) {
  const usdt::Probe& probe = probe_of(self);
  bool idle = count == wanted && !probe.enabled();
#pragma GCC unroll 4
  for (int i = 0; i < wanted; ++i)
    idle = idle && ((strings >> i & 1) != 0 ? RB_TYPE_P(values[i], T_STRING) : RB_FIXNUM_P(values[i]));
  if (idle) [[likely]]
    return Qnil;
  return fire_slowly(count, values, probe);
}

VALUE fire(int count, VALUE* values, VALUE self) {
  return fire_as(static_cast<int>(probe_of(self).argument_count), probe_of(self).strings, count, values,
                 self);
}

// Calling any C method costs Ruby nearly as much as an empty method of its own, so a probe of up to four
// arguments gets a `fire` that was compiled for its types. `Shape` is a 1 followed by a bit for each.
template <unsigned Shape>
VALUE fire_shaped(int count, VALUE* values, VALUE self) {
  return fire_as(std::bit_width(Shape) - 1, Shape, count, values, self);
}

template <unsigned... Shapes>
void specialise(VALUE object, std::integer_sequence<unsigned, Shapes...> /*unused*/) {
  constexpr VALUE (*kFunctions[])(int, VALUE*, VALUE) = {fire_shaped<Shapes + 1>...};
  const unsigned shape = 1U << probe_of(object).argument_count | probe_of(object).strings;
  if (shape > std::size(kFunctions)) return;
  // The module's name is what keeps the method out of traces.
  const VALUE module = rb_define_module_under(probe_class, (ShortText<16>() << "Shape" << shape).c_str());
  if (rb_method_boundp(module, rb_intern("fire"), 0) == 0)
    rb_define_method(module, "fire", kFunctions[shape - 1], -1);
  rb_extend_object(object, module);
}

VALUE is_enabled(VALUE self) { return probe_of(self).enabled() ? Qtrue : Qfalse; }

VALUE name_of(VALUE self) { return rb_usascii_str_new_cstr(probe_of(self).name.c_str()); }

// Takes the provider's name, then each probe's name and types.
VALUE load_provider(int count, VALUE* words, VALUE /*self*/) {
  rb_check_arity(count, 1, UNLIMITED_ARGUMENTS);
  for (int i = 0; i < count; ++i) Check_Type(words[i], T_STRING);
  const std::vector<usdt::Probe>* loaded = nullptr;
  raise_if(usdt::attempt([&] {
    std::vector<usdt::ProbeDeclaration> declared;
    for (int i = 1; i + 1 < count; i += 2)
      declared.push_back({std::string(text_of(words[i])), std::string(text_of(words[i + 1]))});
    loaded = &usdt::load_provider(std::string(text_of(words[0])), declared);
  }));
  const VALUE probes = rb_ary_new();
  for (const usdt::Probe& probe : *loaded) {
    const VALUE object =
        rb_data_typed_object_wrap(probe_class, const_cast<usdt::Probe*>(&probe), &kProbeType);
    specialise(object, std::make_integer_sequence<unsigned, 31>());
    rb_ary_push(probes, rb_obj_freeze(object));
  }
  return probes;
}

VALUE span(VALUE /*self*/, VALUE name) {
  if (!RB_SYMBOL_P(name)) StringValue(name);
  rb_need_block();
  struct Open {
    uint64_t number;
    wire::End end;
  } open{usdt::begin_span(wire::Layer::ruby, text_of(name)), wire::End::unwound};
  const auto run = [](VALUE it) {
    const VALUE result = rb_yield_values(0);
    reinterpret_cast<Open*>(it)->end = wire::End::returned;
    return result;
  };
  const auto close = [](VALUE it) -> VALUE {
    usdt::end_span(reinterpret_cast<Open*>(it)->number, reinterpret_cast<Open*>(it)->end);
    return Qnil;
  };
  return rb_ensure(run, reinterpret_cast<VALUE>(&open), close, reinterpret_cast<VALUE>(&open));
}

// Other threads run on while this one waits for the tracer.
template <typename Work>
usdt::Failure attempt_without_lock(Work work) {
  struct Call {
    Work work;
    usdt::Failure failure;
    bool made;
  } call{work, {}, false};
  const auto make = [](void* it) -> void* {
    auto& its = *static_cast<Call*>(it);
    its.failure = usdt::attempt(its.work);
    its.made = true;
    return nullptr;
  };
  // This form never raises, but does nothing if an interrupt is pending.
  rb_thread_call_without_gvl2(make, &call, nullptr, nullptr);
  if (!call.made) make(&call);
  return call.failure;
}

// Takes the file, then the options.
VALUE record_region(int count, VALUE* words, VALUE /*self*/) {
  rb_check_arity(count, 1, UNLIMITED_ARGUMENTS);
  for (int i = 0; i < count; ++i) Check_Type(words[i], T_STRING);
  usdt::Region* region = nullptr;
  usdt::Failure failure;
  {
    const std::string file(text_of(words[0]));
    std::vector<std::string> options;
    for (int i = 1; i < count; ++i) options.emplace_back(text_of(words[i]));
    failure = attempt_without_lock([&] { region = new usdt::Region(file, options); });
  }
  raise_if(failure);
  const auto run = [](VALUE) {
    rb_thread_check_ints();  // Which is where the adapter starts.
    return rb_yield_values(0);
  };
  const auto stop = [](VALUE it) -> VALUE {
    raise_if(attempt_without_lock(
        [it] { std::unique_ptr<usdt::Region>(reinterpret_cast<usdt::Region*>(it))->stop(); }));
    return Qnil;
  };
  return rb_ensure(run, Qnil, stop, reinterpret_cast<VALUE>(region));
}

}  // namespace

extern "C" [[gnu::visibility("default")]] void Init_native() {
  rb_ext_ractor_safe(true);
  const VALUE module = rb_define_module("Stratrace");
  rb_define_const(module, "VERSION", rb_obj_freeze(rb_usascii_str_new_cstr(STRATRACE_VERSION)));
  rb_define_const(module, "COMMAND", rb_obj_freeze(rb_filesystem_str_new_cstr(usdt::command_path().c_str())));
  rb_define_singleton_method(module, "span", span, 1);
  rb_define_private_method(rb_singleton_class(module), "record_region", record_region, -1);
  error_class = rb_define_class_under(module, "Error", rb_eStandardError);
  rb_define_private_method(rb_define_class_under(module, "Provider", rb_cObject), "load_provider",
                           load_provider, -1);

  probe_class = rb_define_class_under(module, "Probe", rb_cObject);
  rb_undef_alloc_func(probe_class);
  rb_define_method(probe_class, "fire", fire, -1);
  rb_define_method(probe_class, "enabled?", is_enabled, 0);
  rb_define_method(probe_class, "name", name_of, 0);
}

}  // namespace stratrace::ruby
