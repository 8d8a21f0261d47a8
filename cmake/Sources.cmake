# Which files make the core and the extension, on Linux and in the portable build.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/src/(bindings|cpython|preload/[a-z_]+)/[^/]+$")
file(GLOB binding_sources CONFIGURE_DEPENDS src/bindings/*.cpp src/cpython/*.cpp src/cpython/*.c)

set(linux_only probes/.* sensors/.* api/native_program bindings/bind_linux
  "monitor/(fit_hooks|steering)" values/.* "cpython/(operator|value)_.*"
  "supervisor/(child_process|group_signal_detector|supervisor|trial|unmonitored_watch|watchdog)")
list(JOIN linux_only "|" linux_only)

set(portable_sources ${core_sources} ${binding_sources})
list(FILTER portable_sources INCLUDE REGEX "/portable\\.cpp$")
foreach(sources core_sources binding_sources)
  set(stand_ins ${${sources}})
  list(FILTER stand_ins INCLUDE REGEX "/portable\\.cpp$")
  list(FILTER ${sources} EXCLUDE REGEX "/portable\\.cpp$")
  if(MEMGAUGE_PORTABLE)
    list(FILTER ${sources} EXCLUDE REGEX "/src/(${linux_only})\\.cpp$")
    list(APPEND ${sources} ${stand_ins})
  endif()
endforeach()
if(WIN32)
  list(FILTER core_sources EXCLUDE REGEX "_posix\\.cpp$")
endif()

# A hook passes through the first group, and our thread through the second. Each runs faster as one
# piece of code, so GCC's release build optimises them at link time.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_BUILD_TYPE STREQUAL Release AND NOT MEMGAUGE_PORTABLE)
  set(hot_sources model/loop_finder probes/autograd_probe probes/cpu_probe probes/gpu_block_probe
    probes/late_attach monitor/monitor monitor/process system/gaps tracking/stack_table
    tracking/stage_tracker tracking/thread_slot tracking/tracker
    model/catalog ledger/ledger ledger/growth_run formats/recording/encoder
    formats/recording/recording_buffer recorder/device_tracker recorder/process_stream recorder/site_table)
  list(TRANSFORM hot_sources REPLACE ".+" "src/\\0.cpp")
endif()

# Most of a file's compile time goes to the standard headers, so a layer compiles as one unit.
# Left out are the hooks, which keep like-named state in each file, and what includes windows.h.
option(MEMGAUGE_UNITY "Compile each folder as one unit" ON)
foreach(source IN LISTS core_sources binding_sources)
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
  if(NOT name IN_LIST hot_sources AND NOT name MATCHES "^src/(probes/|system/system)|_windows|\\.c$")
    string(REGEX REPLACE "^src/(analysis/findings|analysis/causes|[a-z]+)/.*" "\\1" group ${name})
    string(MAKE_C_IDENTIFIER ${group} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endif()
endforeach()
set(unity UNITY_BUILD ${MEMGAUGE_UNITY} UNITY_BUILD_MODE GROUP)
