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
# Never unloaded: PyTorch's tables point into it.
target_link_options(memgauge PRIVATE
  "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/memgauge.map" LINKER:-Bsymbolic-functions
  LINKER:-z,nodelete LINKER:-z,defs)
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
endif()
