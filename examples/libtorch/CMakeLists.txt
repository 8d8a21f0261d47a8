# cmake -B build -Dmemgauge_DIR="$(memgauge cmake-dir)" -DTORCH_ROOT=/path/to/libtorch
cmake_minimum_required(VERSION 3.24)
project(train LANGUAGES CXX)

find_package(memgauge REQUIRED)

# find_package(Torch) does as well, but for a CUDA build of LibTorch it needs the CUDA toolkit.
set(TORCH_ROOT "" CACHE PATH "LibTorch's folder, or that of Python's torch package")
add_executable(train train.cpp)
target_include_directories(train SYSTEM PRIVATE
  ${TORCH_ROOT}/include ${TORCH_ROOT}/include/torch/csrc/api/include)
target_link_directories(train PRIVATE ${TORCH_ROOT}/lib)
# Nothing here names a symbol of libtorch itself, which is what brings in CUDA.
target_link_libraries(train PRIVATE memgauge::memgauge -Wl,--no-as-needed torch torch_cpu c10)
