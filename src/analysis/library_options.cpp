#include "analysis/library_options.hpp"

#include <algorithm>

namespace memgauge::analysis {
namespace {

constexpr std::array registries{
    Registry{"Gcf.figs",
             {"figure", "subplots"},
             "call plt.close(fig) after saving each figure: pyplot keeps every figure until then"}};

constexpr std::string_view no_hidden_states =
    "if you need only the last layer's, use last_hidden_state and leave out "
    "output_hidden_states=True";
constexpr std::array optional_outputs{
    OptionalOutput{"transformers/cache_utils.py", "", "the key-value cache",
                   "unless you go on to generate from it, call the model with use_cache=False"},
    OptionalOutput{"", "['hidden_states'][", "every layer's hidden states", no_hidden_states},
    OptionalOutput{"", "all_hidden_states[", "every layer's hidden states", no_hidden_states}};

struct LibraryOption {
  std::optional<Cause> cause;
  /// The start of a frame's import path, and its function if that matters.
  std::string_view path;
  std::string_view function;
  std::string_view advice;
};

/// The first that matches is given.
constexpr std::array library_options{
    LibraryOption{std::nullopt, "transformers/generation/", "",
                  "generate for fewer prompts at a time, lower max_new_tokens, or pass "
                  "cache_implementation=\"offloaded\""},
    LibraryOption{Cause::logits, "transformers/trainer.py", "evaluation_loop",
                  "give Trainer a preprocess_logits_for_metrics that returns logits.argmax(-1), or "
                  "set eval_accumulation_steps=1 to collect on the CPU"},
    LibraryOption{Cause::logits, "transformers/trainer.py", "training_step",
                  "set use_liger_kernel=True, whose loss never holds all the logits, or halve "
                  "per_device_train_batch_size and double gradient_accumulation_steps"},
    LibraryOption{Cause::optimizer_temporaries, "transformers/trainer.py", "",
                  "set optim=\"adamw_torch_fused\" in the training arguments"},
    LibraryOption{
        Cause::attention_matrix, "transformers/", "eager_attention_forward",
        "load the model with attn_implementation=\"sdpa\", and do not ask for output_attentions"},
    LibraryOption{Cause::attention_matrix, "diffusers/", "get_attention_scores",
                  "call model.set_attn_processor(AttnProcessor2_0()), which uses a fused kernel"},
    LibraryOption{Cause::checkpoint_copy, "safetensors/", "",
                  "load the file with device=\"cpu\", or `del` it after load_state_dict"},
    LibraryOption{std::nullopt, "transformers/trainer.py", "evaluation_loop",
                  "lower per_device_eval_batch_size"},
    LibraryOption{std::nullopt, "transformers/trainer.py", "training_step",
                  "halve per_device_train_batch_size and double gradient_accumulation_steps"},
    LibraryOption{std::nullopt, "diffusers/models/autoencoders/", "decode",
                  "call vae.enable_slicing() and vae.enable_tiling()"}};

}  // namespace

const Registry* find_registry(std::string_view holder) {
  const auto* const found = std::ranges::find_if(
      registries, [holder](const Registry& each) { return holder.starts_with(each.holder); });
  return found == registries.end() ? nullptr : found;
}

const OptionalOutput* find_optional_output(ProcessView& view, StackId stack,
                                           std::string_view holder) {
  const auto* const found = std::ranges::find_if(optional_outputs, [&](const OptionalOutput& each) {
    return each.path.empty() ? holder.find(each.holder) != std::string_view::npos
                             : view.runs(stack, each.path);
  });
  return found == optional_outputs.end() || generates_text(view, stack) ? nullptr : found;
}

bool generates_text(ProcessView& view, StackId stack) {
  return view.runs(stack, "transformers/generation/");
}

std::optional<std::string> library_advice(ProcessView& view, StackId stack,
                                          std::optional<Cause> cause) {
  for (const LibraryOption& option : library_options) {
    if (option.cause == cause && view.runs(stack, option.path, option.function))
      return std::string(option.advice);
  }
  return std::nullopt;
}

bool loads_checkpoint(ProcessView& view, StackId stack) {
  return view.runs(stack, "torch/serialization.py") || view.runs(stack, "safetensors/");
}

bool is_checkpointed(ProcessView& view, StackId stack) {
  return view.runs(stack, "torch/utils/checkpoint.py") ||
         view.runs(stack, "deepspeed/runtime/activation_checkpointing/");
}

bool collects_predictions(ProcessView& view, StackId stack) {
  return view.runs(stack, "transformers/trainer_pt_utils.py", "nested_concat");
}

}  // namespace memgauge::analysis
