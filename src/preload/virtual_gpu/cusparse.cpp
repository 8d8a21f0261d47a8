// cuSPARSE and cuSPARSELt. The operator layer cannot follow sparse operators, so each call says
// what it writes.
#include <algorithm>

#include "preload/virtual_gpu/estimates.hpp"
#include "preload/virtual_gpu/library_calls.hpp"

using namespace memgauge::virtual_gpu;

namespace {

/// Sparse or dense. A vector has one column.
struct Matrix {
  std::uint64_t rows = 0;
  std::uint64_t columns = 0;
  std::uint64_t stored = 0;
  std::array<const void*, 3> arrays{};
};

void create(const Arguments& a, const Matrix& matrix) {
  *a.pointer<Matrix*>(0) = new Matrix(matrix);
}

void create_sparse(const Arguments& a) {
  create(a, {a.int64(1), a.int64(2), a.int64(3), {a.pointer(4), a.pointer(5), a.pointer(6)}});
}

void write(const void* array) {
  if (array != nullptr) tell({Access::overwrite, array});
}

void write_values(const Arguments& a, std::size_t at) { write(a.pointer<Matrix>(at)->arrays[2]); }

template <class Size = std::size_t>
void give_buffer(const Arguments& a, std::size_t at, std::uint64_t bytes) {
  a.answer<Size>(at, bytes);
  tell_estimate("cusparse", bytes);
}

std::uint64_t buffer_for(std::uint64_t stored) { return stored * estimate::sparse_element; }

/// As if the elements lay at random. Those of real graphs cluster, and form more pairs.
void multiply_sparse(const Arguments& a) {
  const Matrix& left = *a.pointer<Matrix>(4);
  const Matrix& right = *a.pointer<Matrix>(5);
  const auto pairs = static_cast<std::uint64_t>(
      static_cast<double>(left.stored) * static_cast<double>(right.stored) /
      static_cast<double>(std::max<std::uint64_t>(left.columns, 1)));
  a.pointer<Matrix>(7)->stored = std::min(pairs + 1, left.rows * right.columns);
  give_buffer(a, 11, (pairs + 1) * estimate::sparse_pair);
}

void give_size(const Arguments& a) {
  const Matrix& matrix = *a.pointer<Matrix>(0);
  a.answer<std::int64_t>(1, matrix.rows);
  a.answer<std::int64_t>(2, matrix.columns);
  a.answer<std::int64_t>(3, matrix.stored);
}

/// As if no two elements had the same place.
void count_sum(const Arguments& a) {
  a.answer<int>(13, std::min(a.int32(4) + a.int32(8), a.int32(1) * a.int32(2)));
  write(a.pointer(12));
}

/// Half the elements, and for each element of the whole, one bit that says which.
void describe_two_of_four(const Arguments& a) {
  const std::uint64_t elements = a.int64(2) * a.int64(3);
  a.answer<std::uint64_t>(1, (elements * size_of_type(a.int32(6)) / 2) + (elements / 8));
}

}  // namespace

// clang-format off
CREATES(cusparseCreate) SUCCEEDS(cusparseDestroy) SUCCEEDS(cusparseSetStream)
SUCCEEDS(cusparseSetPointerMode)
CREATES(cusparseCreateMatDescr) SUCCEEDS(cusparseDestroyMatDescr) SUCCEEDS(cusparseSetMatType)
SUCCEEDS(cusparseSetMatDiagType) SUCCEEDS(cusparseSetMatFillMode) SUCCEEDS(cusparseSetMatIndexBase)

CALL(cusparseCreateCoo, create_sparse(a)) CALL(cusparseCreateCsr, create_sparse(a))
CALL(cusparseCreateDnMat, create(a, {.arrays = {nullptr, nullptr, a.pointer(4)}}))
CALL(cusparseCreateDnVec, create(a, {.arrays = {nullptr, nullptr, a.pointer(2)}}))
CALL(cusparseDestroySpMat, delete a.pointer<Matrix>(0))
CALL(cusparseDestroyDnMat, delete a.pointer<Matrix>(0))
CALL(cusparseDestroyDnVec, delete a.pointer<Matrix>(0))
CALL(cusparseCsrSetPointers,
     (a.pointer<Matrix>(0)->arrays = {a.pointer(1), a.pointer(2), a.pointer(3)}))
CALL(cusparseSpMatGetSize, give_size(a)) SUCCEEDS(cusparseSpMatSetAttribute)
SUCCEEDS(cusparseCooSetStridedBatch) SUCCEEDS(cusparseCsrSetStridedBatch)
SUCCEEDS(cusparseDnMatSetStridedBatch)

// Products with a dense matrix need next to no buffer.
CALL(cusparseSpMM_bufferSize, a.answer<std::size_t>(10, 0)) CALL(cusparseSpMM, write_values(a, 7))
CALL(cusparseSpMV_bufferSize, a.answer<std::size_t>(9, 0)) CALL(cusparseSpMV, write_values(a, 6))
CALL(cusparseSDDMM_bufferSize, a.answer<std::size_t>(10, 0)) SUCCEEDS(cusparseSDDMM_preprocess)
CALL(cusparseSDDMM, write_values(a, 7))

CREATES(cusparseSpGEMM_createDescr) SUCCEEDS(cusparseSpGEMM_destroyDescr)
CALL(cusparseSpGEMM_workEstimation, give_buffer(a, 11, buffer_for(a.pointer<Matrix>(4)->stored)))
CALL(cusparseSpGEMM_compute, multiply_sparse(a))
CALL(cusparseSpGEMM_copy, std::ranges::for_each(a.pointer<Matrix>(7)->arrays, write))

CREATES(cusparseSpSM_createDescr) SUCCEEDS(cusparseSpSM_destroyDescr) SUCCEEDS(cusparseSpSM_analysis)
CALL(cusparseSpSM_bufferSize, give_buffer(a, 10, buffer_for(a.pointer<Matrix>(4)->stored)))
CALL(cusparseSpSM_solve, write_values(a, 6))
CREATES(cusparseSpSV_createDescr) SUCCEEDS(cusparseSpSV_destroyDescr) SUCCEEDS(cusparseSpSV_analysis)
CALL(cusparseSpSV_bufferSize, give_buffer(a, 9, buffer_for(a.pointer<Matrix>(3)->stored)))
CALL(cusparseSpSV_solve, write_values(a, 5))

CALL(cusparseCreateIdentityPermutation, write(a.pointer(2)))
CALL(cusparseXcoo2csr, write(a.pointer(4))) CALL(cusparseXcsr2coo, write(a.pointer(4)))
CALL(cusparseXcoosort_bufferSizeExt, give_buffer(a, 6, buffer_for(a.int32(3))))
CALL(cusparseXcsrsort_bufferSizeExt, give_buffer(a, 6, buffer_for(a.int32(3))))
CALL(cusparseXcoosortByRow, write(a.pointer(4)); write(a.pointer(5)))
CALL(cusparseXcsrsort, write(a.pointer(6)))
CALL(cusparseXcsrgeam2Nnz, count_sum(a))

CREATES(cusparseCreateBsrsm2Info) SUCCEEDS(cusparseDestroyBsrsm2Info)
CREATES(cusparseCreateBsrsv2Info) SUCCEEDS(cusparseDestroyBsrsv2Info)
SUCCEEDS(cusparseXbsrsm2_zeroPivot) SUCCEEDS(cusparseXbsrsv2_zeroPivot)
#define TYPED_CALLS(T) \
  CALL(cusparse##T##bsrmm, write(a.pointer(17))) CALL(cusparse##T##bsrmv, write(a.pointer(14))) \
  CALL(cusparse##T##bsrsm2_bufferSize, give_buffer<int>(a, 13, buffer_for(a.int32(6)))) \
  SUCCEEDS(cusparse##T##bsrsm2_analysis) CALL(cusparse##T##bsrsm2_solve, write(a.pointer(16))) \
  CALL(cusparse##T##bsrsv2_bufferSize, give_buffer<int>(a, 11, buffer_for(a.int32(4)))) \
  SUCCEEDS(cusparse##T##bsrsv2_analysis) CALL(cusparse##T##bsrsv2_solve, write(a.pointer(13))) \
  CALL(cusparse##T##csrgeam2_bufferSizeExt, give_buffer(a, 19, buffer_for(a.int32(1) + 1))) \
  CALL(cusparse##T##csrgeam2, write(a.pointer(16)); write(a.pointer(18)))
TYPED_CALLS(S) TYPED_CALLS(D) TYPED_CALLS(C) TYPED_CALLS(Z)

// The caller owns these descriptors. A sparse matrix's holds its compressed size.
SUCCEEDS(cusparseLtInit) SUCCEEDS(cusparseLtDenseDescriptorInit) SUCCEEDS(cusparseLtMatDescriptorDestroy)
CALL(cusparseLtStructuredDescriptorInit, describe_two_of_four(a))
CALL(cusparseLtSpMMACompressedSize2,
     a.answer<std::size_t>(2, *a.pointer<std::uint64_t>(1)); a.answer<std::size_t>(3, 0))
SUCCEEDS(cusparseLtSpMMACompress2) SUCCEEDS(cusparseLtMatmulDescriptorInit)
SUCCEEDS(cusparseLtMatmulDescSetAttribute) SUCCEEDS(cusparseLtMatmulAlgSelectionInit)
SUCCEEDS(cusparseLtMatmulAlgSetAttribute) CALL(cusparseLtMatmulAlgGetAttribute, a.answer<int>(3, 0))
SUCCEEDS(cusparseLtMatmulPlanInit) SUCCEEDS(cusparseLtMatmulPlanDestroy)
CALL(cusparseLtMatmulGetWorkspace, a.answer<std::size_t>(2, 0))
SUCCEEDS(cusparseLtMatmulSearch) SUCCEEDS(cusparseLtMatmul)
    // clang-format on
