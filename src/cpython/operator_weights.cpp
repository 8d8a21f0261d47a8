#include "cpython/operator_weights.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "cpython/operator_scope.hpp"
#include "model/metadata.hpp"
#include "monitor/process.hpp"

namespace memgauge::cpython {
namespace {

using values::HostWeights;
using values::Range;

/// Recycled memory may hold NaN. Whole pages are given back, and then read as zeros.
void clear_pages(Range range) {
  static const auto page = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  const std::uint64_t first = std::min((range.address + page - 1) / page * page, range.end());
  const std::uint64_t last = std::max(range.end() / page * page, first);
  std::memset(reinterpret_cast<void*>(range.address), 0, first - range.address);
  ::madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
  std::memset(reinterpret_cast<void*>(last), 0, range.end() - last);
}

std::uint64_t address_in(nb::handle storage) {
  return nb::cast<std::uint64_t>(storage.attr("data_ptr")());
}

}  // namespace

WeightSkipper::WeightSkipper(nb::handle torch, const TensorReader& tensors, CpuKernels& kernels,
                             nb::handle queries)
    : tensors_(&tensors),
      kernels_(&kernels),
      queries_(nb::borrow(queries)),
      empty_strided_(torch.attr("empty_strided")) {}

void WeightSkipper::watch(nb::handle storage, bool is_mapped) {
  const Range range{address_in(storage), nb::cast<std::uint64_t>(storage.attr("nbytes")())};
  if (!weights_.add(range, is_mapped)) return;
  const nb::object on_free =
      nb::cpp_function([this, range](nb::handle /*reference*/) { forget(range.address); });
  watched_.insert_or_assign(range.address, nb::weakref(storage, on_free));
}

void WeightSkipper::forget(std::uint64_t storage) {
  weights_.remove(storage);
  watched_.erase(storage);
}

void WeightSkipper::add_file(nb::handle storage,
                             const std::vector<std::pair<std::uint64_t, std::uint64_t>>& holes) {
  watch(storage, true);
  const std::uint64_t start = address_in(storage);
  for (const auto& [offset, size] : holes) weights_.set_absent({start + offset, size}, true);
}

Range WeightSkipper::range_of(nb::handle tensor) {
  if (!tensors_->is_on_cpu(tensor) || !tensors_->is_strided(tensor)) return {};
  const TensorPlace place = tensors_->place_of(tensor);
  if (place.storage == 0) return {};
  // A storage that was resized lives on, and its old memory may be another's by now.
  if (const auto found = watched_.find(weights_.storage_at(place.storage));
      found != watched_.end()) {
    const std::uint64_t start = found->first;
    const nb::object storage = nb::borrow(found->second)();
    if (storage.is_none() || address_in(storage) != start) forget(start);
  }
  return {place.storage + place.layout.offset, place.layout.span()};
}

bool WeightSkipper::is_given_weights(const OperatorArguments& given) {
  return !weights_.is_empty() && std::ranges::any_of(given.tensors, [this](const auto& tensor) {
    return weights_.storage_at(range_of(tensor.object).address) != 0;
  });
}

bool WeightSkipper::is_absent(nb::handle tensor) {
  return !weights_.is_empty() && weights_.has_absent(range_of(tensor));
}

void WeightSkipper::mark_absent(nb::handle tensor, bool is_unwritten) {
  const Range range = tensors_->is_tensor(tensor) ? range_of(tensor) : Range{};
  if (range.size == 0) return;
  // The gaps of a view are other tensors' elements.
  if (is_unwritten && !weights_.has_absent(range) && tensors_->place_of(tensor).layout.is_dense()) {
    clear_pages(range);
  }
  watch(tensor.attr("untyped_storage")(), false);
  weights_.set_absent(range, true);
  if (weights_.peak_unfilled() > reported_unfilled_) {
    reported_unfilled_ = weights_.peak_unfilled();
    monitor::current().set_metadata("", metadata::skipped_host_bytes,
                                    std::to_string(reported_unfilled_));
  }
}

bool WeightSkipper::skips(const OperatorArguments& given, bool reads_absent) {
  const values::OperatorRule& rule = given.op->rule;
  if (!rule.may_be_skipped || given.tensors.empty()) return false;
  std::uint64_t bytes = 0;
  for (const OperatorArguments::Tensor& tensor : given.tensors) {
    if (tensor.parameter->is_out || !tensors_->is_on_cpu(tensor.object)) return false;
    bytes = std::max(bytes, range_of(tensor.object).size);
  }
  if (reads_absent) return bytes >= HostWeights::least_skipped;
  // A weight is initialised, or copied. A constant is really written, so that it stays known.
  const nb::handle weight = given.tensors.back().object;
  const bool is_initialisation = rule.is_random && given.tensors.back().parameter->is_written;
  return (is_initialisation || rule.is_copy) && tensors_->type_of(weight).is_floating() &&
         weights_.storage_at(range_of(weight).address) != 0 && weights_.should_skip(bytes);
}

nb::object WeightSkipper::make_results(const OperatorArguments& given) {
  const OperatorArguments::Tensor& first = given.tensors.front();
  if (first.parameter->is_written) return nb::borrow(first.object);
  const nb::object form = kernels_->call_unseen(queries_.attr("form_of_result"), given.op->overload,
                                                given.args, given.kwargs);
  return form.is_none() ? form : empty_strided_(**form);
}

nb::object WeightSkipper::run(const OperatorArguments& given) {
  const values::OperatorRule& rule = given.op->rule;
  bool reads_absent = false;
  nb::object result = nb::none();
  without_raising([&] {
    for (const auto& [tensor, parameter, is_on_gpu] : given.tensors) {
      if (tensors_->is_large_parameter(tensor, HostWeights::least_skipped) &&
          range_of(tensor).size > 0) {
        watch(tensor.attr("untyped_storage")(), false);
      }
      const bool is_read = !parameter->is_out && !(parameter->is_written && rule.overwrites) &&
                           !rule.ignores_values && rule.handling != values::Handling::view;
      reads_absent |= is_read && is_absent(tensor);
    }
    if (!weights_.is_empty() && skips(given, reads_absent)) result = make_results(given);
  });
  const bool is_skipped = !result.is_none();
  if (!is_skipped) result = given.call(given.op->function);
  if (weights_.is_empty()) return result;
  without_raising([&] { note_results(given, result, is_skipped, reads_absent); });
  return result;
}

void WeightSkipper::note_results(const OperatorArguments& given, nb::handle result, bool is_skipped,
                                 bool reads_absent) {
  const values::OperatorRule& rule = given.op->rule;
  for (const auto& [tensor, parameter, is_on_gpu] : given.tensors) {
    if (!parameter->is_written) continue;
    if (is_skipped || reads_absent) {
      mark_absent(tensor, is_skipped);
    } else if (rule.overwrites && is_absent(tensor) &&
               tensors_->place_of(tensor).layout.is_dense()) {
      weights_.set_absent(range_of(tensor), false);
    }
  }
  if (is_skipped || reads_absent) {
    const bool is_several = PyTuple_Check(result.ptr()) || PyList_Check(result.ptr());
    for (const nb::handle each : is_several ? nb::borrow(result) : nb::make_tuple(result))
      mark_absent(each, is_skipped);
  }
  // Not truth values or bytes: an initialisation checks its draws, and a loader probes its file.
  const bool is_number = PyFloat_Check(result.ptr()) != 0;
  if (reads_absent && (is_number || rule.handling == values::Handling::product ||
                       rule.reads_length || rule.calls_readers)) {
    monitor::current().set_metadata("", std::string(metadata::guessed_prefix) + "weights", "0");
  }
}

nb::object WeightSkipper::cast_before_upload(const OperatorArguments& given) {
  if (weights_.is_empty() || !given.op->rule.is_copy || given.tensors.empty()) return nb::none();
  const nb::handle source = given.tensors.back().object;
  const Range range = range_of(source);
  if (range.size < HostWeights::least_skipped || weights_.storage_at(range.address) == 0) {
    return nb::none();
  }
  const nb::object form =
      kernels_->call_unseen(queries_.attr("form_of_cast"), source, given.args, given.kwargs);
  if (form.is_none() || !(weights_.has_absent(range) || weights_.should_skip(range.size))) {
    return nb::none();
  }
  const nb::object cast = empty_strided_(**form);
  mark_absent(cast, true);
  nb::list arguments(given.args);
  arguments[given.tensors.size() - 1] = cast;
  return nb::tuple(arguments);
}

}  // namespace memgauge::cpython
