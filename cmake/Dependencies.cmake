# Header-only dependencies. pip installs them as build requirements; without Python, point
# CMAKE_PREFIX_PATH at them or install them on the system.

set(MEMGAUGE_PACKAGE_FOLDER "" CACHE PATH "A site-packages folder to take the headers from")
set(package_folders ${MEMGAUGE_PACKAGE_FOLDER})
if(Python_EXECUTABLE AND NOT package_folders)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c "import sys; print(';'.join(filter(None, sys.path)), end='')"
    OUTPUT_VARIABLE package_folders)
endif()

# Defines the target `name` for the folder that holds `header`, looking first in `subfolder` of
# each package folder. Not cached: pip's build environment moves between builds.
function(memgauge_headers name header subfolder)
  list(TRANSFORM package_folders APPEND "/${subfolder}" OUTPUT_VARIABLE hints)
  find_path(folder "${header}" HINTS ${hints} NO_CACHE NO_DEFAULT_PATH)
  find_path(folder "${header}" PATHS /usr/local/cuda PATH_SUFFIXES "${subfolder}" include NO_CACHE REQUIRED)
  add_library(${name} INTERFACE)
  target_include_directories(${name} SYSTEM INTERFACE "${folder}")
endfunction()

memgauge_headers(robin_map tsl/robin_map.h nanobind/ext/robin_map/include)
memgauge_headers(nlohmann_json nlohmann/json.hpp nlohmann_json/include)
if(NOT MEMGAUGE_PORTABLE)
  memgauge_headers(cuda_headers cuda_runtime_api.h nvidia/cu13/include)
  memgauge_headers(nvml_headers nvml.h nvidia/cu13/include)
  target_link_libraries(cuda_headers INTERFACE nvml_headers)
endif()

find_package(Threads REQUIRED)
