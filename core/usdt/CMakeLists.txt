# Making USDT probes. This is linked into the packages' extension libraries as well as the tracer.
component(usdt FOLDER . SOURCES elf_writer.cc header.cc package.cc provider.cc provider_image.cc region.cc spans.cc
          USES inject lib_elf lib_fmt)
target_compile_options(usdt PRIVATE -fPIC -fvisibility=hidden -fno-sanitize=all)

# `stratrace -h` copies these macros into each header.
set(macros ${PROJECT_SOURCE_DIR}/core/x86_64/abi/usdt_site.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${macros})
file(READ ${macros} text)
string(REGEX REPLACE "/\\* clang-format o[nf]+ \\*/\n" "" text "${text}")
file(CONFIGURE OUTPUT generated/usdt_site.inc CONTENT "R\"C(@text@)C\"\n" @ONLY)
target_include_directories(usdt SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
