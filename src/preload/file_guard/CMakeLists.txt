file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(memgauge_file_guard SHARED ${sources})
target_link_libraries(memgauge_file_guard PRIVATE memgauge_options ${CMAKE_DL_LIBS})
# Every program of the job loads it, so it needs libc alone. `dlopen` relies on a tail call.
target_compile_options(memgauge_file_guard PRIVATE
  -O2 -fno-exceptions -fno-rtti -fno-threadsafe-statics -fvisibility=hidden -U_FORTIFY_SOURCE)
target_link_options(memgauge_file_guard PRIVATE LINKER:--as-needed LINKER:-z,defs)
install(TARGETS memgauge_file_guard LIBRARY DESTINATION memgauge/virtual_gpu)
