if(GOOGLETEST_SOURCE)
  add_library(gtest_main STATIC
    "${GOOGLETEST_SOURCE}/src/gtest-all.cc" "${GOOGLETEST_SOURCE}/src/gtest_main.cc")
  target_include_directories(gtest_main SYSTEM
    PUBLIC "${GOOGLETEST_SOURCE}/include" PRIVATE "${GOOGLETEST_SOURCE}")
  target_compile_options(gtest_main PRIVATE -O0)
  add_library(GTest::gtest_main ALIAS gtest_main)
else()
  find_package(GTest REQUIRED)
endif()

# Linked both ways, since PyTorch's builds differ: slots that bind late, and slots made read-only.
foreach(binding lazy now)
  add_library(patched_${binding} SHARED patched_library.cpp)
  target_link_options(patched_${binding} PRIVATE LINKER:-z,relro,-z,${binding})
endforeach()

add_library(c10_xpu SHARED stand_in_xpu.cpp)
add_library(scripted_nvml SHARED scripted_nvml.cpp)
target_link_libraries(scripted_nvml PRIVATE cuda_headers)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(memgauge_tests ${sources} ${PROJECT_SOURCE_DIR}/src/preload/virtual_gpu/contents.cpp
  ${PROJECT_SOURCE_DIR}/src/preload/virtual_gpu/fat_binary.cpp)
set_target_properties(memgauge_tests PROPERTIES UNITY_BUILD ${MEMGAUGE_UNITY} UNITY_BUILD_BATCH_SIZE 0)
add_dependencies(memgauge_tests patched_lazy patched_now c10_xpu)
target_link_libraries(memgauge_tests PRIVATE
  fuzz_targets memgauge memgauge_options robin_map scripted_nvml GTest::gtest_main Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(memgauge_tests PRIVATE -O0)
# Relative, so that ccache serves every checkout.
file(RELATIVE_PATH to_project ${CMAKE_CURRENT_BINARY_DIR} ${PROJECT_SOURCE_DIR})
target_compile_definitions(memgauge_tests PRIVATE PROJECT_FROM_BUILD_FOLDER="${to_project}")
add_test(NAME memgauge_tests COMMAND memgauge_tests)

foreach(program busy_job longest_hook)
  add_executable(${program} ${program}.cpp)
  target_link_libraries(${program} PRIVATE memgauge memgauge_options robin_map)
endforeach()
add_dependencies(memgauge_tests busy_job)

# The Python tests compile these themselves. This tells clang-tidy how.
file(GLOB preloaded CONFIGURE_DEPENDS ../python/programs/*.c)
add_library(preloaded_faults OBJECT EXCLUDE_FROM_ALL ${preloaded})
