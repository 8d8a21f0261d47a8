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

install(TARGETS memgauge_virtual_gpu LIBRARY DESTINATION memgauge/virtual_gpu)

# Without the unversioned names, a program that opens those would get a machine's real driver.
foreach(file libcuda.so.1 libcuda.so libnvidia-ml.so.1 libnvidia-ml.so)
  add_library(virtual_${file} SHARED empty.cpp)
  set_target_properties(virtual_${file} PROPERTIES
    OUTPUT_NAME ${file} PREFIX "" SUFFIX "" LINKER_LANGUAGE C)
  target_link_libraries(virtual_${file} PRIVATE
    "-Wl,--no-as-needed" memgauge_virtual_gpu "-Wl,--as-needed")
  install(TARGETS virtual_${file} LIBRARY DESTINATION memgauge/virtual_gpu)
endforeach()
