#include "cpython/operator_layer.hpp"

#include <pthread.h>

#include <algorithm>

#include "cpython/operator_scope.hpp"
#include "cpython/python_frames.h"
#include "memgauge/error.hpp"
#include "model/metadata.hpp"
#include "monitor/process.hpp"
#include "system/system.hpp"

namespace memgauge::cpython {
namespace {

using values::Effort;
using values::Handling;
using values::Origin;

void flatten(nb::handle result, std::vector<nb::handle>& items) {
  if (PyList_Check(result.ptr()) || PyTuple_Check(result.ptr())) {
    for (const nb::handle item : result) flatten(item, items);
  } else {
    items.push_back(result);
  }
}

/// As `_foreach_copy_` does when a checkpoint is staged. It then copies them one by one.
bool writes_cpu_lists(const OperatorArguments& given) {
  return given.op->rule.is_update && std::ranges::any_of(given.tensors, [](const auto& tensor) {
           return tensor.parameter->is_written && !tensor.is_on_gpu;
         });
}

bool sets_size(const OperatorArguments& given, const Source& source) {
  const values::OperatorRule& rule = given.op->rule;
  if (source.mark.has_invented_length && (rule.is_copy || rule.takes_masks)) return true;
  if (rule.takes_lengths) return true;
  if (source.is_array || source.has_read_integer) return !given.sizes.empty();
  return std::ranges::find_first_of(given.sizes, source.integers) != given.sizes.end();
}

}  // namespace

OperatorLayer::OperatorLayer(nb::handle torch, nb::object kernels, nb::object queries,
                             nb::object decode)
    : tensors_(torch),
      log_(torch),
      kernels_(torch, std::move(kernels)),
      weights_(torch, tensors_, kernels_, queries),
      values_(kernels_, values::budget_from_environment()),
      trace_(tensors_, std::move(decode), steering_),
      skips_weights_(!system::environment_value("MEMGAUGE_REAL_WEIGHTS")),
      queries_(std::move(queries)),
      push_mode_(torch.attr("_C").attr("_push_on_torch_dispatch_stack")),
      pop_mode_(torch.attr("_C").attr("_pop_torch_dispatch_stack")),
      is_grad_enabled_(torch.attr("is_grad_enabled")) {}

OperatorLayer& OperatorLayer::start(nb::handle torch, nb::object kernels, nb::object queries,
                                    nb::object decode) {
  if (only_layer != nullptr) return *only_layer;
  only_layer = new OperatorLayer(torch, std::move(kernels), std::move(queries), std::move(decode));
  if (!probes::watch_virtual_memory(on_access)) throw Error("the virtual GPU is not loaded");
  const auto add_caveat = [](const char* kind) {
    monitor::current().set_metadata("", std::string(metadata::guessed_prefix) + kind, "1");
  };
  if (!probes::hide_dispatch_mode()) add_caveat("dispatch_mode");
  if (memgauge_frames_are_readable() == 0) add_caveat("frames");
  const auto unlock = [] { only_layer->values_.blocks().mutex().unlock(); };
  ::pthread_atfork([] { only_layer->values_.blocks().mutex().lock(); }, unlock, unlock);
  return *only_layer;
}

std::unique_lock<std::recursive_mutex> OperatorLayer::lock_values() {
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) {
    const nb::gil_scoped_release for_the_holder;
    lock.lock();
  }
  return lock;
}

const Operator& OperatorLayer::describe(nb::handle overload) {
  if (const auto found = operators_.find(overload.ptr()); found != operators_.end())
    return found->second;
  const nb::object schema = kernels_.call_unseen(queries_.attr("describe"), overload);
  return operators_.try_emplace(overload.ptr(), overload, schema).first->second;
}

nb::object OperatorLayer::dispatch(nb::handle mode, nb::handle overload, nb::handle types,
                                   const nb::tuple& args, const nb::dict& kwargs) {
  return log_.dispatch(overload, types, args, kwargs,
                       [&] { return handle(mode, overload, args, kwargs); });
}

nb::object OperatorLayer::handle(nb::handle mode, nb::handle overload, const nb::tuple& args,
                                 const nb::dict& kwargs) {
  const Operator& op = describe(overload);
  std::optional<TensorReader::NoOverrides> plain(tensors_);
  const OperatorArguments given(op, tensors_, args, kwargs);
  if (!given.has_gpu_tensor && (!given.has_device || (given.has_cpu_device && op.rule.is_copy))) {
    const bool is_plain = given.are_all_strided && op.rule.handling != Handling::wrapper;
    if (skips_weights_ && is_plain) return weights_.run(given);
    if (!given.has_device && !(op.rule.is_composite && weights_.is_given_weights(given))) {
      return given.call(op.function);
    }
  } else if (const nb::object cast = weights_.cast_before_upload(given); !cast.is_none()) {
    return handle(mode, overload, nb::borrow<nb::tuple>(cast), kwargs);
  }
  const std::optional<Source> source = trace_.operator_runs();
  if (op.rule.handling == Handling::wrapper || !given.are_all_strided || writes_cpu_lists(given)) {
    plain.reset();  // A custom operator's Python may count on its subclasses.
    return run_inside(mode, given);
  }
  nb::object result = run(mode, given, source);
  if (source && sets_size(given, *source)) {
    without_raising([&] { note_size(*source, result); });
  }
  return result;
}

nb::object OperatorLayer::run(nb::handle mode, const OperatorArguments& given,
                              const std::optional<Source>& source) {
  const values::OperatorRule& rule = given.op->rule;
  if (rule.handling == Handling::view) {
    if (rule.reveals_type && given.has_gpu_tensor) {
      const auto lock = lock_values();
      TensorPlace place = tensors_.place_of(given.tensors.front().object);
      const values::Operand uploaded = values_.blocks().find(place.storage, place.layout);
      if (uploaded.value->dtype.id == nullptr)
        values_.budget().set_type(*uploaded.value, place.layout.dtype);
    }
    return given.call(given.op->function);
  }
  if (rule.handling == Handling::product) steering_.set_in_forward(is_grad_enabled_().is(Py_True));
  std::optional<values::Call> call;
  RunningOperator now{.is_recorded = true};
  without_raising([&] {
    const auto lock = lock_values();
    call = begin_call(given);
    if (source && !source->has_read_integer) call->arguments_origin = Origin::invented;
    if (rule.reads_length) now.length = find_length(*call, given);
  });
  nb::object result;
  {
    const RunningScope scope(now);
    result = calls_readers(given) ? run_inside(mode, given) : given.call(given.op->function);
  }
  without_raising([&] {
    const auto lock = lock_values();
    if (call && rule.handling == Handling::read) {
      result = answer(std::move(*call), given);
    } else if (call) {
      finish_call(std::move(*call), given, result);
    }
    call.reset();
  });
  return result;
}

bool OperatorLayer::calls_readers(const OperatorArguments& given) const {
  const auto is_mask = [this](const OperatorArguments::Tensor& tensor) {
    const values::DType dtype = tensors_.type_of(tensor.object);
    return !dtype.is_floating() && dtype.size == 1;
  };
  const values::OperatorRule& rule = given.op->rule;
  return rule.calls_readers || (rule.takes_masks && std::ranges::any_of(given.tensors, is_mask));
}

/// Runs the operator's kernel with the mode on, so that we see the operators that it calls.
nb::object OperatorLayer::run_inside(nb::handle mode, const OperatorArguments& given) {
  nb::list tensors;
  for (const OperatorArguments::Tensor& tensor : given.tensors) tensors.append(tensor.object);
  const nb::object kernel =
      kernels_.call_unseen(queries_.attr("kernel_below_mode"), given.op->overload, tensors);
  if (kernel.is_none()) return given.call(given.op->function);
  push_mode_(mode);
  try {
    nb::object result = given.call(kernel);
    pop_mode_(nb::none());
    return result;
  } catch (const nb::python_error&) {
    pop_mode_(nb::none());
    throw;
  }
}

/// Takes the values of its GPU tensors before the operator changes them.
values::Call OperatorLayer::begin_call(const OperatorArguments& given) {
  values::Call call{.rule = given.op->rule,
                    .dimension = given.dimension,
                    .has_non_finite_argument = given.has_non_finite_number,
                    .seed = given.op->seed};
  call.inputs.reserve(given.tensors.size());
  for (const OperatorArguments::Tensor& tensor : given.tensors) {
    values::Operand& input = call.inputs.emplace_back();
    if (tensor.is_on_gpu) {
      TensorPlace place = tensors_.place_of(tensor.object);
      input = values_.blocks().find(place.storage, std::move(place.layout));
    } else {
      input.value = std::make_shared<values::Value>(0, values::DType{}, Origin::known);
    }
    input.is_written = tensor.parameter->is_written;
    input.is_out = tensor.parameter->is_out;
  }
  return call;
}

void OperatorLayer::finish_call(values::Call call, const OperatorArguments& given,
                                nb::handle result) {
  std::vector<nb::handle> items;
  flatten(result, items);
  std::vector<values::NewTensor> made;
  bool writes_gpu = false;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (!tensors_.is_tensor(items[i]) || !tensors_.is_strided(items[i])) continue;
    if (!tensors_.is_on_gpu(items[i])) {
      const bool is_download =
          call.rule.is_copy && given.tensors.back().is_on_gpu && tensors_.is_on_cpu(items[i]);
      if (is_download) return download(call.inputs.back(), items[i]);
      continue;
    }
    writes_gpu = true;
    TensorPlace place = tensors_.place_of(items[i]);
    const auto is_given = [&](const OperatorArguments::Tensor& each) {
      return each.object.is(items[i]);
    };
    if (place.storage != 0 && std::ranges::none_of(given.tensors, is_given) &&
        std::ranges::count(call.inputs, place.storage, &values::Operand::block) == 0) {
      made.push_back({place.storage, std::move(place.layout), i});
    }
  }
  if (!writes_gpu && !given.has_gpu_tensor) return;
  if (call.rule.is_random && call.rule.handling == Handling::cheap) {
    call.seed = mix(call.seed, nb::cast<std::uint64_t>(kernels_.call_unseen(
                                   queries_.attr("seed_of"), given.generator)));
  }
  const bool is_kept = values::DeviceValues::may_compute(call);
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const OperatorArguments::Tensor& tensor = given.tensors[i];
    if (!tensor.is_on_gpu && is_kept) {
      call.inputs[i] = snapshot(tensor.object, call.rule.ignores_values);
    } else if (tensor.is_on_gpu && call.inputs[i].is_out) {  // It may have been resized.
      TensorPlace place = tensors_.place_of(tensor.object);
      call.inputs[i] = values_.blocks().find(place.storage, std::move(place.layout));
      call.inputs[i].is_written = call.inputs[i].is_out = true;
    }
  }
  if (is_kept) call.arguments = given.without_tensors();
  values_.record(std::move(call), made);
}

values::Operand OperatorLayer::snapshot(nb::handle tensor, bool is_unread) {
  TensorPlace place = tensors_.place_of(tensor);
  if (!is_unread && weights_.is_absent(tensor)) {
    values::Layout& layout = place.layout;
    layout = layout.is_dense() ? layout : values::Layout::contiguous(layout.dtype, layout.shape);
    layout.offset = 0;
    const std::uint64_t seed = mix(++absent_uploads_, layout.span());
    return {std::make_shared<values::Value>(layout.span(), layout.dtype, Origin::invented, seed),
            layout};
  }
  nb::object packed;
  if (is_unread || !tensors_.is_on_cpu(tensor)) {
    place.storage = 0;
  } else if (place.layout.span() > place.layout.bytes()) {
    packed = kernels_.without_gaps(tensor);
    place = tensors_.place_of(packed);
  }
  const auto* const first = reinterpret_cast<const std::byte*>(place.storage + place.layout.offset);
  const std::span memory(first, place.storage == 0 ? 0 : place.layout.span());
  place.layout.offset = 0;
  return {values_.budget().snapshot(memory, place.layout.dtype), place.layout};
}

void OperatorLayer::note_size(const Source& source, nb::handle result) {
  std::vector<nb::handle> items;
  flatten(result, items);
  const bool is_empty = std::ranges::all_of(items, [this](nb::handle item) {
    return tensors_.is_tensor(item) && tensors_.elements_in(item) == 0;
  });
  steering_.note(source.mark.read,
                 is_empty ? monitor::Steered::empty_size : monitor::Steered::size);
}

bool OperatorLayer::is_known(nb::handle tensor) {
  const TensorReader::NoOverrides plain(tensors_);
  if (!tensors_.is_tensor(tensor) || !tensors_.is_strided(tensor)) return false;
  const auto lock = lock_values();
  const TensorPlace place = tensors_.place_of(tensor);
  const values::Operand operand = values_.blocks().find(place.storage, place.layout);
  values_.evaluator().settle(operand.value, Effort::thorough());
  return place.layout.elements() == 0 || operand.origin() == Origin::known;
}

void OperatorLayer::check_gradients(nb::handle optimizer) {
  if (!steering_.has_steered_forward()) return;
  without_raising([&] {
    for (const nb::handle row :
         kernels_.call_unseen(queries_.attr("trainable_parameters"), optimizer)) {
      steering_.note_parameter(nb::cast<std::uint64_t>(row[0]), nb::cast<std::uint64_t>(row[1]),
                               nb::cast<bool>(row[2]));
    }
    steering_.report_missing_gradients();
  });
}

}  // namespace memgauge::cpython
