#include "ruby/methods.h"

namespace stratrace::ruby {
namespace {

VALUE major_by;

// Runs in the marking phase of every collection, whichever Ractor starts it.
void on_mark(void* /*unused*/) {
  ++collections[0];
  quietly([] {
    if (!NIL_P(rb_gc_latest_gc_info(major_by))) ++collections[1];
  });
}

// False if the name may yet change.
bool append_module(Name& name, VALUE module) {
  const std::string_view text = text_of(rb_mod_name(module));
  // The name of a module nested in an anonymous one holds an address.
  const bool named = !text.empty() && text[0] != '#';
  name << (named ? text : RB_TYPE_P(module, T_CLASS) ? "#<Class>" : "#<Module>");
  return named;
}

bool append_owner(Name& name, VALUE owner) {
  if (!RB_TYPE_P(owner, T_CLASS) || !RB_FL_TEST(owner, RUBY_FL_SINGLETON)) {
    const bool named = append_module(name, owner);
    name << '#';
    return named;
  }
  const VALUE object = attached_object(owner);
  const bool is_module = RB_TYPE_P(object, T_CLASS) || RB_TYPE_P(object, T_MODULE);
  name << (is_module ? "" : "#<");
  const bool named = append_module(name, is_module ? object : rb_obj_class(object));
  name << (is_module ? "." : ">.");
  return named;
}

Role role_of(std::string_view name, bool in_c) {
  if (name == "Ractor.new") return Role::new_ractor;
  if (!in_c || !name.starts_with("Kernel")) return Role::plain;
  name.remove_prefix(sizeof "Kernel");
  if (name == "require") return Role::require;
  if (name == "require_relative") return Role::require_relative;
  return name == "load" ? Role::load : Role::plain;
}

}  // namespace

void watch_collections() {
  major_by = ID2SYM(rb_intern("major_by"));
  rb_gc_latest_gc_info(major_by);  // Its first call allocates, which a collection must not.
  // Having no write barrier, this object is marked every time.
  static const rb_data_type_t type{.wrap_struct_name = "stratrace", .function = {.dmark = on_mark}};
  rb_gc_register_mark_object(rb_data_typed_object_wrap(0, &major_by, &type));
}

Method describe_method(Event& event) {
  const bool in_c = event.type == RUBY_EVENT_C_CALL;
  const bool block = event.type == RUBY_EVENT_B_CALL;
  Method method{0, 0, 0, kNotTraced, false, Role::plain};
  Name name;
  const VALUE owner = block ? Qnil : rb_tracearg_defined_class(event.opaque());
  const VALUE symbol = block ? Qnil : rb_tracearg_method_id(event.opaque());
  const bool lasting = NIL_P(owner) || append_owner(name, owner);
  if (NIL_P(symbol) && in_c) return method;
  name << text_of(NIL_P(symbol) ? rb_profile_frame_label(event.frame->instructions) : rb_sym2str(symbol));
  method.role = role_of(name.view(), in_c);

  VALUE file = in_c ? Qnil : rb_profile_frame_path(event.frame->instructions);
  const VALUE line = in_c ? Qnil : rb_profile_frame_first_lineno(event.frame->instructions);
  method.id =
      agent.define(wire::Layer::ruby, name.view(), text_of(file), RB_FIXNUM_P(line) ? FIX2LONG(line) : 0);
  RB_GC_GUARD(file);
  method.old = lasting;
  return method;
}

Method learn_method(Event& event, Method& place, VALUE object, VALUE detail) {
  Method method{};
  quietly([&] { method = describe_method(event); });
  method.object = object;
  method.detail = detail;
  method.old = method.old && is_old(object) && (event.type == RUBY_EVENT_C_CALL || is_old(detail));
  method.collections = collections[method.old ? 1 : 0];
  return place = method;
}

}  // namespace stratrace::ruby
