include(CheckLinkerFlag)
memgauge_headers(cuda12_headers cuda_runtime_api.h nvidia/cuda_runtime/include)

add_library(cuda12_properties OBJECT device_properties.cpp)
# CUDA 12's wheel lacks the compiler's crt/ headers; CUDA 13's serve, coming second.
target_link_libraries(cuda12_properties PRIVATE memgauge_options cuda12_headers cuda_headers)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "empty.cpp$")
add_library(memgauge_virtual_gpu SHARED ${sources} $<TARGET_OBJECTS:cuda12_properties>)
target_link_libraries(memgauge_virtual_gpu PRIVATE
  memgauge_options cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(memgauge_virtual_gpu PRIVATE
  "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/virtual_gpu.map" LINKER:-Bsymbolic-functions
  LINKER:-z,defs)
# Preloading the system's libstdc++ would shut out the newer one that a conda environment needs.
check_linker_flag(CXX -static-libstdc++ has_static_libstdcxx)
if(has_static_libstdcxx)
  target_link_options(memgauge_virtual_gpu PRIVATE -static-libstdc++ -static-libgcc)
endif()

foreach(name cuda nvidia-ml)
  add_library(virtual_${name} SHARED empty.cpp)
  set_target_properties(virtual_${name} PROPERTIES
    OUTPUT_NAME ${name} SUFFIX .so.1 LINKER_LANGUAGE C)
  target_link_libraries(virtual_${name} PRIVATE
    "-Wl,--no-as-needed" memgauge_virtual_gpu "-Wl,--as-needed")
endforeach()

install(TARGETS memgauge_virtual_gpu virtual_cuda virtual_nvidia-ml
  LIBRARY DESTINATION memgauge/virtual_gpu)
