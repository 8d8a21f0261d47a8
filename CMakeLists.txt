cmake_minimum_required(VERSION 3.24)
file(STRINGS python/memgauge/__init__.py version REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(memgauge VERSION ${version} LANGUAGES C CXX)

include(CMakeDependentOption)
option(MEMGAUGE_PYTHON "Build the Python extension" OFF)
option(MEMGAUGE_TESTS "Build the C++ tests" OFF)
cmake_dependent_option(MEMGAUGE_PORTABLE "Build without probes, /proc or the virtual GPU" OFF
  "CMAKE_SYSTEM_NAME STREQUAL Linux" ON)

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)  # So that ccache serves every checkout.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(MEMGAUGE_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  set(library_folder memgauge)
  set(header_folder memgauge/include)
else()
  include(GNUInstallDirs)
  set(library_folder ${CMAKE_INSTALL_LIBDIR})
  set(header_folder ${CMAKE_INSTALL_INCLUDEDIR})
endif()
include(cmake/Dependencies.cmake)
include(cmake/Sources.cmake)

add_library(memgauge_options INTERFACE)
target_include_directories(memgauge_options INTERFACE include src)
if(MSVC)
  target_compile_options(memgauge_options INTERFACE /utf-8 /bigobj /Zc:preprocessor)
else()
  # GCC 12 gives false -Wrestrict warnings inside std::string.
  target_compile_options(memgauge_options INTERFACE
    -Wall -Wextra -Wconversion $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -fno-semantic-interposition>)
endif()

if(MEMGAUGE_PORTABLE)
  add_library(memgauge STATIC ${core_sources})
  target_compile_definitions(memgauge_options INTERFACE MEMGAUGE_PORTABLE NOMINMAX)
else()
  set(CMAKE_INSTALL_RPATH "$ORIGIN")
  # Unlike RUNPATH, RPATH lets the interpreter's own apply too. A conda environment then loads its
  # libstdc++, which its PyTorch needs, rather than the system's older one.
  add_link_options(LINKER:--disable-new-dtags)
  add_library(memgauge SHARED ${core_sources})
  # Raise it when a struct in include/memgauge changes its layout. A test pins the layouts.
  set_target_properties(memgauge PROPERTIES SOVERSION 3)
  target_link_libraries(memgauge PRIVATE cuda_headers)
  # Never unloaded: PyTorch's tables point into it.
  target_link_options(memgauge PRIVATE
    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/memgauge.map" LINKER:-Bsymbolic-functions
    LINKER:-z,nodelete)
  set_target_properties(memgauge PROPERTIES LINK_DEPENDS "${PROJECT_SOURCE_DIR}/cmake/memgauge.map")
  if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")  # Clang's sanitizers come with the executable.
    target_link_options(memgauge PRIVATE LINKER:-z,defs)
  endif()
  if(hot_sources)
    set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS -flto)
    # GCC 12's partitioner crashes on these files at -O0.
    target_link_options(memgauge PRIVATE -flto -flto-partition=none)
  endif()
endif()
set_target_properties(memgauge PROPERTIES ${unity})
target_link_libraries(memgauge PRIVATE
  memgauge_options robin_map nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})

if(NOT MEMGAUGE_PORTABLE)
  # With the Python package this is installed inside it, so that extensions share its one core.
  include(CMakePackageConfigHelpers)
  target_compile_features(memgauge PUBLIC cxx_std_20)
  if(MEMGAUGE_PYTHON)
    # A wheel would hold the link libmemgauge.so as a copy, and a process could get two cores. So
    # programs that were linked by that name get an empty library that needs the real one.
    set(namelink NAMELINK_SKIP)
    add_library(unversioned SHARED src/preload/virtual_gpu/empty.cpp)
    set_target_properties(unversioned PROPERTIES
      OUTPUT_NAME memgauge LIBRARY_OUTPUT_DIRECTORY unversioned LINKER_LANGUAGE C)
    target_link_libraries(unversioned PRIVATE "-Wl,--no-as-needed" memgauge "-Wl,--as-needed")
    install(TARGETS unversioned LIBRARY DESTINATION ${library_folder})
  endif()
  install(TARGETS memgauge EXPORT memgauge
    LIBRARY DESTINATION ${library_folder} ${namelink} INCLUDES DESTINATION ${header_folder})
  install(DIRECTORY include/ DESTINATION ${header_folder})
  install(EXPORT memgauge NAMESPACE memgauge:: FILE memgaugeConfig.cmake
    DESTINATION ${library_folder}/cmake/memgauge)
  write_basic_package_version_file(memgaugeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES ${PROJECT_BINARY_DIR}/memgaugeConfigVersion.cmake
    DESTINATION ${library_folder}/cmake/memgauge)
endif()

if(MEMGAUGE_PYTHON)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(_core NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE NB_DOMAIN memgauge
    ${binding_sources})
  set_target_properties(_core PROPERTIES ${unity})
  target_link_libraries(_core PRIVATE memgauge memgauge_options robin_map)
  install(TARGETS _core LIBRARY DESTINATION memgauge)
  install(FILES python/memgauge.pth DESTINATION .)
endif()

if(MEMGAUGE_PYTHON AND NOT MEMGAUGE_PORTABLE)
  add_subdirectory(src/preload/virtual_gpu)
  add_subdirectory(src/preload/file_guard)
  add_library(memgauge_preload SHARED src/preload/libtorch/preload.c)
  target_compile_definitions(memgauge_preload PRIVATE CORE="$<TARGET_SONAME_FILE_NAME:memgauge>")
  target_link_libraries(memgauge_preload PRIVATE ${CMAKE_DL_LIBS})
  install(TARGETS memgauge_preload LIBRARY DESTINATION memgauge)
endif()

if(MEMGAUGE_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/fuzz)
  if(MEMGAUGE_PYTHON)  # So that they are compiled, and linted, with everything else.
    add_library(portable_parts OBJECT ${portable_sources})
    target_link_libraries(portable_parts PRIVATE memgauge_options robin_map nanobind-static)
  endif()
endif()
