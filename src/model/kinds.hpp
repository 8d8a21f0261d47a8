#pragma once

#include <array>
#include <string_view>

namespace memgauge {

/// By Severity.
constexpr std::array<std::string_view, 3> severity_names{"error", "warning", "note"};

/// By Kind.
constexpr std::array<std::string_view, 15> kind_names{
    "host_limit",  "leak",          "gc_cycle",         "outside_allocator", "fragmentation",
    "batch_spike", "too_large",     "host_leak",        "worker_growth",     "rank_imbalance",
    "growing",     "alloc_retries", "wasteful_release", "caught_oom",        "waste"};

/// By Cause.
constexpr std::array<std::string_view, 13> cause_names{"graph_without_backward",
                                                       "kept_after_use",
                                                       "checkpoint_copy",
                                                       "earlier_model",
                                                       "exception",
                                                       "untrained_gradients",
                                                       "checkpointing_off",
                                                       "optimizer_temporaries",
                                                       "logits",
                                                       "attention_matrix",
                                                       "broadcast",
                                                       "hooks",
                                                       "prefetch"};

}  // namespace memgauge
