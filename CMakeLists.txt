cmake_minimum_required(VERSION 3.24)
project(memgauge LANGUAGES C CXX)

option(MEMGAUGE_PYTHON "Build the Python extension" OFF)
option(MEMGAUGE_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN")
# Unlike RUNPATH, RPATH lets the interpreter's own apply too. A conda environment then loads its
# libstdc++, which its PyTorch needs, rather than the system's older one.
add_link_options(LINKER:--disable-new-dtags)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(MEMGAUGE_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
endif()
include(cmake/Dependencies.cmake)

add_library(memgauge_options INTERFACE)
target_include_directories(memgauge_options INTERFACE include src)
# GCC 12 gives false -Wrestrict warnings inside std::string.
target_compile_options(memgauge_options INTERFACE
  -Wall -Wextra -Wconversion -Wno-restrict -fno-semantic-interposition)

set(core_sources "")
foreach(layer model ledger probes sensors formats analysis analysis/findings monitor simulate api)
  file(GLOB layer_sources CONFIGURE_DEPENDS src/${layer}/*.cpp)
  list(APPEND core_sources ${layer_sources})
endforeach()
add_library(memgauge SHARED ${core_sources})
target_link_libraries(memgauge PRIVATE
  memgauge_options robin_map nlohmann_json cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
# An allocation passes through all of these, and runs faster as one piece of code.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_BUILD_TYPE STREQUAL Release)
  set(hot_sources model/catalog ledger/ledger ledger/loop_finder ledger/streak formats/encoder
    formats/recording_buffer probes/autograd_probe probes/cpu_probe probes/gpu_block_probe
    probes/takeover monitor/device_tracker monitor/monitor monitor/process monitor/site_finder
    monitor/stack_table monitor/stage_tracker monitor/thread_slot)
  list(TRANSFORM hot_sources REPLACE ".+" "src/\\0.cpp")
  set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS -flto)
  target_link_options(memgauge PRIVATE -flto=auto)
endif()
# Never unloaded: PyTorch's tables point into it.
target_link_options(memgauge PRIVATE
  "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/memgauge.map" LINKER:-Bsymbolic-functions
  LINKER:-z,nodelete)
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")  # Clang's sanitizers come with the executable.
  target_link_options(memgauge PRIVATE LINKER:-z,defs)
endif()
set_target_properties(memgauge PROPERTIES LINK_DEPENDS "${PROJECT_SOURCE_DIR}/cmake/memgauge.map")
install(TARGETS memgauge LIBRARY DESTINATION memgauge)

add_subdirectory(src/virtual_gpu)
add_subdirectory(src/file_guard)

if(MEMGAUGE_PYTHON)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS src/bindings/*.cpp src/bindings/*.c)
  nanobind_add_module(_core NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE NB_DOMAIN memgauge
    ${binding_sources})
  target_link_libraries(_core PRIVATE memgauge memgauge_options robin_map)
  install(TARGETS _core LIBRARY DESTINATION memgauge)
  install(FILES python/memgauge.pth DESTINATION .)
endif()

if(MEMGAUGE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/fuzz)
endif()
