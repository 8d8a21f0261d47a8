# The targets are always built, and the C++ tests run them on their seeds.
add_library(fuzz_targets OBJECT targets.cpp)
target_link_libraries(fuzz_targets PRIVATE memgauge_options robin_map)
target_compile_options(fuzz_targets PRIVATE -O1)

foreach(name recording pickle kernel_text sizes)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL entry.cpp)
  target_compile_definitions(fuzz_${name} PRIVATE FUZZ_TARGET=${name})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_targets memgauge)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()
