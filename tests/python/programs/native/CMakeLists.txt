cmake_minimum_required(VERSION 3.24)
project(native LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 20)
find_package(memgauge 0.1 REQUIRED)

add_library(extension SHARED extension.cpp)
target_link_libraries(extension PRIVATE memgauge::memgauge)

add_executable(unchanged unchanged.cpp)
target_include_directories(unchanged SYSTEM PRIVATE ${TORCH_ROOT}/include)
target_link_directories(unchanged PRIVATE ${TORCH_ROOT}/lib)
target_link_libraries(unchanged PRIVATE -Wl,--no-as-needed torch torch_cpu c10)
