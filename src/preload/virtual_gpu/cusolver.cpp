// cuSOLVER and cuBLAS's batched solvers. A status that they leave on the GPU reads as zero, which
// means success.
#include <algorithm>
#include <limits>

#include "preload/virtual_gpu/estimates.hpp"
#include "preload/virtual_gpu/library_calls.hpp"

using namespace memgauge::virtual_gpu;

namespace {

/// The older calls count elements, in an `int`.
void give_elements(const Arguments& a, std::size_t at, std::uint64_t elements, std::uint64_t size) {
  elements = std::clamp<std::uint64_t>(elements, 1, std::numeric_limits<int>::max());
  a.answer<int>(at, elements);
  tell_estimate("cusolver", elements * size);
}

/// The next argument gets the size of the workspace on the host.
void give_bytes(const Arguments& a, std::size_t at, std::uint64_t elements, std::size_t type_at) {
  const std::uint64_t bytes = elements * size_of_type(a.int32(type_at));
  a.answer<std::size_t>(at, bytes);
  a.answer<std::size_t>(at + 1, 0);
  tell_estimate("cusolver", bytes);
}

constexpr std::uint64_t factor(std::uint64_t rows, std::uint64_t columns) {
  return estimate::factorisation * rows * columns;
}

constexpr std::uint64_t spectrum(std::uint64_t rows, std::uint64_t columns) {
  return estimate::eigenvalues_or_svd * rows * columns;
}

}  // namespace

// clang-format off
#define SOLVER(name, size, at, elements) \
  SUCCEEDS(cusolverDn##name) CALL(cusolverDn##name##_bufferSize, give_elements(a, at, elements, size))

// Real and complex types have different words for "symmetric" and "orthogonal".
#define SOLVERS(T, size, sy, or_) \
  SOLVER(T##geqrf, size, 5, factor(a.int32(1), a.int32(2))) \
  SOLVER(T##getrf, size, 5, factor(a.int32(1), a.int32(2))) \
  SOLVER(T##potrf, size, 5, factor(a.int32(2), a.int32(2))) \
  SOLVER(T##sytrf, size, 4, factor(a.int32(1), a.int32(1))) \
  SOLVER(T##or_##gqr, size, 7, factor(a.int32(1), a.int32(2))) \
  SOLVER(T##or_##mqr, size, 11, factor(a.int32(3), a.int32(4))) \
  SOLVER(T##gesvd, size, 3, spectrum(a.int32(1), a.int32(2))) \
  SOLVER(T##gesvdj, size, 12, spectrum(a.int32(3), a.int32(4))) \
  SOLVER(T##gesvdjBatched, size, 11, spectrum(a.int32(2), a.int32(3)) * a.int32(13)) \
  SOLVER(T##gesvdaStridedBatched, size, 16, spectrum(a.int32(3), a.int32(4)) * a.int32(17)) \
  SOLVER(T##sy##evd, size, 7, spectrum(a.int32(3), a.int32(3))) \
  SOLVER(T##sy##evj, size, 7, spectrum(a.int32(3), a.int32(3))) \
  SOLVER(T##sy##evjBatched, size, 7, spectrum(a.int32(3), a.int32(3)) * a.int32(9)) \
  SUCCEEDS(cusolverDn##T##getrs) SUCCEEDS(cusolverDn##T##potrs) \
  SUCCEEDS(cusolverDn##T##potrfBatched) SUCCEEDS(cusolverDn##T##potrsBatched) \
  SUCCEEDS(cublas##T##getrfBatched) \
  CALL(cublas##T##getrsBatched, a.answer<int>(9, 0)) \
  CALL(cublas##T##geqrfBatched, a.answer<int>(6, 0)) \
  CALL(cublas##T##gelsBatched, a.answer<int>(9, 0))

SOLVERS(S, 4, sy, or) SOLVERS(D, 8, sy, or) SOLVERS(C, 8, he, un) SOLVERS(Z, 16, he, un)

#define SOLVER_64(name, type_at, at, elements) \
  SUCCEEDS(cusolverDnX##name) CALL(cusolverDnX##name##_bufferSize, give_bytes(a, at, elements, type_at))

SOLVER_64(geqrf, 4, 10, factor(a.int64(2), a.int64(3)))
SOLVER_64(potrf, 4, 8, factor(a.int64(3), a.int64(3)))
SOLVER_64(sytrs, 4, 11, factor(a.int64(2), a.int64(3)))
SOLVER_64(geev, 5, 17, spectrum(a.int64(4), a.int64(4)))
SOLVER_64(syevd, 5, 11, spectrum(a.int64(4), a.int64(4)))
SOLVER_64(syevBatched, 5, 11, spectrum(a.int64(4), a.int64(4)) * a.int64(13))
SUCCEEDS(cusolverDnXpotrs)

CREATES(cusolverDnCreate) SUCCEEDS(cusolverDnDestroy) SUCCEEDS(cusolverDnSetStream)
CREATES(cusolverDnCreateParams) SUCCEEDS(cusolverDnDestroyParams)
CREATES(cusolverDnCreateGesvdjInfo) SUCCEEDS(cusolverDnDestroyGesvdjInfo)
CREATES(cusolverDnCreateSyevjInfo) SUCCEEDS(cusolverDnDestroySyevjInfo)
SUCCEEDS(cusolverDnXgesvdjSetMaxSweeps) SUCCEEDS(cusolverDnXgesvdjSetSortEig)
SUCCEEDS(cusolverDnXgesvdjSetTolerance) SUCCEEDS(cusolverDnXsyevjSetSortEig)
    // clang-format on
