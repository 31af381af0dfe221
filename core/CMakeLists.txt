component(wire)
component(abi FOLDER x86_64/abi USES wire)

# Inside the traced process. See agent/README.md for what these flags enforce.
set(freestanding -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-stack-protector
    -fcf-protection=none -fno-sanitize=all -mno-sse -mno-mmx -ftls-model=initial-exec -U_FORTIFY_SOURCE)
component(inject SOURCES connection.cc injection.cc USES abi)
component(gates FOLDER x86_64/gates SOURCES call_on_stack.S errand.S gates.S USES wire)
component(agent SOURCES backlog.cc backtrace.cc calls.cc captures.cc claim.cc code.cc errands.cc hooks.cc
          inline_source.cc modules.cc ring.cc scripts.cc session.cc spawn.cc stacks.cc syscalls.cc trampolines.cc usdt.cc
          USES gates inject)
add_library(agent_library MODULE agent/start.cc agent/strings.cc agent/version.cc)
set_source_files_properties(agent/version.cc PROPERTIES COMPILE_DEFINITIONS STRATRACE_VERSION="${PROJECT_VERSION}")
foreach(target inject agent agent_library)
  target_compile_options(${target} PRIVATE ${freestanding})
endforeach()
set_source_files_properties(agent/strings.cc PROPERTIES COMPILE_OPTIONS -ffreestanding)
target_link_libraries(agent_library PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,agent>")
target_link_options(agent_library PRIVATE -nostdlib -fno-sanitize=all
                    LINKER:--as-needed,-z,initfirst,-z,now,-z,norelro,-z,nodelete,-z,defs,-e,errand_entry,-u,errand_entry
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/agent/exports.map)
set_target_properties(agent_library PROPERTIES OUTPUT_NAME agent PREFIX "" LINKER_LANGUAGE C
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${STRATRACE_LIBRARY_DIR})

# The tracer, from its sources to its views. Each component is compiled as one unit, which reads the libraries' headers
# once and so halves the time to install. Its files' private names must therefore differ.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
component(support SOURCES child.cc file.cc notes.cc text.cc thread.cc USES lib_fmt)
component(elf SOURCES elf_file.cc frame_rules.cc stack_walker.cc USES abi support lib_dw lib_elf)
component(patcher FOLDER x86_64/patcher SOURCES code_map.cc idioms.cc instruction.cc layout.cc operands.cc
          patch_set.cc relocatable.cc unwinding_rules.cc USES elf lib_zydis)
component(probes SOURCES interpreters.cc module_planner.cc planners.cc prototypes.cc selection.cc services.cc
          stored_plan.cc usdt_plan.cc usdt_selection.cc usdt_sites.cc USES patcher)
component(syscalls SOURCES constants.cc decode.cc memory.cc table.cc USES abi support)
component(kernel SOURCES btf_file.cc function_graph.cc kernel_layout.cc kernel_source.cc programs.cc tracefs_claim.cc
          USES abi support lib_bpf lib_tracefs lib_traceevent)
component(recording SOURCES block.cc packing.cc recording_file.cc USES support wire lib_zstd)
component(collect SOURCES agent_records.cc clock.cc collector.cc kernel_calls.cc kernel_events.cc no_strings.cc
          shared_arena.cc unseen.cc USES kernel probes recording syscalls)
component(remote FOLDER x86_64/remote SOURCES thread_state.cc USES support wire)
component(attach SOURCES errands.cc mapped_files.cc modules.cc pause.cc process.cc rebuilt_file.cc safe_points.cc
          sandbox.cc staging.cc survey.cc USES probes remote syscalls)
component(session SOURCES attacher.cc attachment.cc collection.cc control_socket.cc conversation.cc event_loop.cc
          installation.cc kernel_setup.cc launcher.cc session.cc signal_witness.cc target.cc uprobes.cc
          USES attach collect inject lib_asio)
component(stitch SOURCES checkpoint.cc functions.cc lane.cc lifecycle.cc marks.cc spans.cc stitcher.cc
          USES recording syscalls)
component(unwind SOURCES unwinder.cc USES elf stitch)
component(views SOURCES filter.cc flow.cc flow_line.cc jsonl.cc portable.cc repeats.cc truss.cc values.cc
          USES stitch unwind lib_json)
component(report SOURCES call_tree.cc causes.cc files.cc focus.cc locks.cc print.cc profile.cc table.cc USES views)
component(exports SOURCES folded.cc html.cc paths.cc perfetto.cc pprof.cc USES report lib_protozero lib_z)
component(flight SOURCES flight_recorder.cc triggers.cc USES views)
add_subdirectory(d)
add_subdirectory(providers)
component(cli SOURCES answers.cc arguments.cc commands.cc doctor.cc dtrace.cc dtrace_arguments.cc
          dtrace_build.cc dtrace_console.cc dtrace_live.cc
          quantities.cc reading.cc region.cc
          USES exports flight providers usdt lib_cli11)
target_compile_definitions(session PUBLIC STRATRACE_VERSION="${PROJECT_VERSION}")

add_executable(stratrace cli/fmt_library.cc cli/main.cc)
set_target_properties(stratrace PROPERTIES UNITY_BUILD OFF)
target_link_libraries(stratrace PRIVATE cli)
if(NOT STRATRACE_SANITIZE)  # They intercept the shared library's functions.
  target_link_options(stratrace PRIVATE -static-libstdc++ -static-libgcc LINKER:--as-needed)
endif()
add_dependencies(stratrace agent_library)
install(TARGETS stratrace DESTINATION bin)
foreach(name dtrace dtruss)  # Off the PATH, where they would hide the real ones.
  set(link ${PROJECT_BINARY_DIR}/${STRATRACE_LIBRARY_DIR}/bin/${name})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${STRATRACE_LIBRARY_DIR}/bin)
  file(CREATE_LINK ../../../bin/stratrace ${link} SYMBOLIC)
  install(FILES ${link} DESTINATION ${STRATRACE_LIBRARY_DIR}/bin)
endforeach()
install(TARGETS agent_library DESTINATION ${STRATRACE_LIBRARY_DIR})

# Generated sources.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

include(exports/page.cmake)

add_custom_command(
  OUTPUT ${generated}/tracepoints.skel.h
  COMMAND ${CLANG} -target bpf -mcpu=v3 -std=gnu2x -O2 -g -Wall -Werror -I/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
          -I${PROJECT_BINARY_DIR}/include/wire -I${PROJECT_BINARY_DIR}/include/abi
          -MD -MF tracepoints.d -MT ${generated}/tracepoints.skel.h
          -c ${CMAKE_CURRENT_SOURCE_DIR}/kernel/bpf/programs.c -o tracepoints.o
  COMMAND ${BPFTOOL} gen object tracepoints.bpf.o tracepoints.o
  COMMAND ${BPFTOOL} gen skeleton tracepoints.bpf.o > tracepoints.skel.h
  DEPENDS kernel/bpf/programs.c
  DEPFILE ${generated}/tracepoints.d
  WORKING_DIRECTORY ${generated})
target_sources(kernel PRIVATE ${generated}/tracepoints.skel.h)
target_include_directories(kernel SYSTEM PRIVATE ${generated})

add_custom_command(
  OUTPUT ${generated}/prototypes.inc
  COMMAND ${GCC} -D_GNU_SOURCE -fsyntax-only -aux-info declarations.txt -x c ${CMAKE_CURRENT_SOURCE_DIR}/probes/libc_headers.h
  COMMAND ${PERL} ${CMAKE_CURRENT_SOURCE_DIR}/probes/list_prototypes.pl declarations.txt prototypes.inc
  DEPENDS probes/libc_headers.h probes/list_prototypes.pl
  WORKING_DIRECTORY ${generated})
target_sources(probes PRIVATE ${generated}/prototypes.inc)
target_include_directories(probes SYSTEM PRIVATE ${generated})

find_file(LIBC libc.so.6 PATHS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} NO_DEFAULT_PATH REQUIRED)
add_executable(plan-libc probes/plan_libc.cc)
target_link_libraries(plan-libc PRIVATE probes)
set_target_properties(plan-libc PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/built_in_plan.cc
  COMMAND plan-libc ${LIBC} ${generated}/built_in_plan.cc
  DEPENDS plan-libc ${LIBC})
target_sources(stratrace PRIVATE ${generated}/built_in_plan.cc)
