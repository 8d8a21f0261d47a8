#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "model/catalog.hpp"
#include "probes/observation.hpp"

// What hooks leave in the ring for the recorder. Hooks never touch the catalog, so they number
// stacks and stages themselves, and define each number by a record before they use it.
namespace memgauge::tracking {

enum class StackNumber : std::uint32_t { none = 0 };
enum class StageNumber : std::uint16_t { none = 0 };

/// The low half of the sequence number of a node in autograd's graph.
using NodeNumber = std::uint32_t;
constexpr NodeNumber no_node = UINT32_MAX;

struct FrameText {
  std::string file;
  std::string function;
  std::uint32_t line = 0;
  /// If the frame calls a module: its address, which is only a key, and its class.
  std::uint64_t module = 0;
  std::string module_type{};
};

/// Where in the program, and in its step, a call was made.
struct CallSite {
  StackNumber stack{};
  /// With `differentiates`: the node whose gradients are being computed.
  NodeNumber node = no_node;
  StageNumber stage{};
  Phase phase{};
  bool without_gradients = false;
  /// One of autograd's threads made the call. Its stack goes on top of the `backward()` call's.
  bool on_backward_thread = false;
  bool differentiates = false;
  /// Reentrant checkpointing runs a backward pass inside the backward pass.
  bool in_nested_backward = false;
};

/// `probes::Allocated` in fewer bytes. Its stream and pool are those of the last StreamChange.
struct Allocation {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::uint64_t requested = 0;
  Level totals{};
  CallSite site{};
  probes::TorchDevice device;
  probes::TotalsKind totals_kind{};
  bool shared = false;
  bool adopted = false;
  bool uncached = false;
  bool begins_iteration = false;
};

struct StreamChange {
  std::uint64_t stream = 0;
  probes::PoolId pool;
};

template <class Call>
struct WithSite {
  Call call;
  CallSite site;
};

struct Free {
  std::uint64_t address = 0;
  Level totals{};
  /// Which run of the cycle collector made the call, from 1. Zero if none did.
  std::uint64_t collection = 0;
  probes::TorchDevice device{};
  probes::TotalsKind totals_kind{};
  /// Other streams still use the block.
  bool pending = false;
};

/// `probes::Returned`.
struct UncachedFree {
  std::uint64_t address = 0;
  std::uint64_t collection = 0;
};

/// The number may have stood for another stack before.
struct NewStack {
  StackNumber number{};
  /// Innermost first.
  std::vector<FrameText> frames;
};

struct NewStage {
  std::string path;
  StageNumber number{};
  /// It stands for all stages past the most that may have names.
  bool is_overflow = false;
};

/// The autograd nodes from `first` up to `end` were made since the thread's last allocation.
struct NodesCreated {
  NodeNumber first = 0;
  NodeNumber end = 0;
  CallSite site;
  bool in_backward = false;
};

struct BackwardCall {
  CallSite site;
};

struct StageEntry {
  StageId stage{};
  StageNumber path{};
  bool automatic = false;
  bool resumed = false;
};

struct Record {
  /// A segment is rare, and lies on the heap to keep the other records small.
  using Body =
      std::variant<Allocation, Free, UncachedFree, std::unique_ptr<WithSite<probes::SegmentAdded>>,
                   WithSite<probes::RanOut>, WithSite<probes::CacheEmptied>, probes::BecameReusable,
                   probes::UsedOnStream, probes::UsedAsWorkspace, probes::SegmentRemoved,
                   probes::ReservedRead, probes::PoolChanged, StreamChange, NewStack, NewStage,
                   NodesCreated, BackwardCall, StageEntry, event::StageEnd, event::Step,
                   event::Iteration>;

  template <class Kind>
  Record(Time at, Kind&& kind) : time(at), body(std::forward<Kind>(kind)) {}
  template <class Kind>
  Record(Time at, std::in_place_type_t<Kind> kind) : time(at), body(kind) {}

  Time time;
  Body body;
};

}  // namespace memgauge::tracking
