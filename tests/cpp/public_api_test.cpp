// What programs that were compiled against a release rely on.
#include <gtest/gtest.h>

#include <tuple>
#include <type_traits>

#include "memgauge/memgauge.hpp"

namespace memgauge::released {
namespace {

using U64 = std::uint64_t;
using Text = std::string;
template <class Value>
using Maybe = std::optional<Value>;
template <class Value>
using List = std::vector<Value>;

template <class Wanted, class Struct, class... Member>
constexpr bool are(Member Struct::*... /*members*/) {
  return (std::is_same_v<Wanted, Member> && ...);
}

// Every field of the first release, by struct and type.
static_assert(are<U64>(&StageFigures::begin, &StageFigures::end, &StageFigures::peak,
                       &StageFigures::peak_active));
static_assert(are<Maybe<U64>>(&StageFigures::peak_reserved));

static_assert(are<U64>(&Reading::allocated, &Reading::active, &Reading::retries, &Reading::ooms));
static_assert(are<Maybe<U64>>(&Reading::reserved, &Reading::total));

static_assert(are<Text>(&SourceLine::file, &SourceLine::function));
static_assert(are<std::uint32_t>(&SourceLine::line));

static_assert(are<Maybe<SourceLine>>(&Place::where));
static_assert(are<Maybe<Text>>(&Place::stage));
static_assert(are<U64>(&Place::step));
static_assert(are<double>(&Place::seconds));
static_assert(are<bool>(&Place::without_gradients));

static_assert(are<SourceLine>(&LibraryLine::where));
static_assert(are<U64>(&LibraryLine::bytes));

static_assert(are<Maybe<SourceLine>>(&LineBytes::where));
static_assert(are<U64>(&LineBytes::bytes, &LineBytes::in_backward, &LineBytes::signature));
static_assert(are<List<LibraryLine>>(&LineBytes::inside));

static_assert(are<Maybe<Text>>(&ModuleBytes::name));
static_assert(are<U64>(&ModuleBytes::bytes));

static_assert(are<U64>(&Categories::parameters, &Categories::gradients, &Categories::optimizer,
                       &Categories::activations, &Categories::temporaries, &Categories::other));

static_assert(are<Place>(&PeakReport::place));
static_assert(are<Maybe<Categories>>(&PeakReport::categories));
static_assert(are<U64>(&PeakReport::workspaces));
static_assert(are<List<ModuleBytes>>(&PeakReport::modules));
static_assert(are<List<LineBytes>>(&PeakReport::lines));
static_assert(are<Reasons>(&PeakReport::unknown));

static_assert(are<Place>(&FailedRequest::place));
static_assert(are<U64>(&FailedRequest::bytes, &FailedRequest::allocated, &FailedRequest::reserved));
static_assert(are<Maybe<U64>>(&FailedRequest::device_free, &FailedRequest::largest_hole,
                              &FailedRequest::outside, &FailedRequest::context,
                              &FailedRequest::other_processes));

static_assert(are<U64>(&AfterSteps::lowest, &AfterSteps::highest));

static_assert(are<double>(&TrendPoint::seconds));
static_assert(are<U64>(&TrendPoint::step, &TrendPoint::allocated, &TrendPoint::peak));

static_assert(are<U64>(&Breakdown::total, &Breakdown::tensors, &Breakdown::cache,
                       &Breakdown::outside, &Breakdown::free, &Breakdown::step));
static_assert(are<Maybe<U64>>(&Breakdown::context, &Breakdown::other_processes));
static_assert(are<bool>(&Breakdown::unified));
static_assert(are<Reasons>(&Breakdown::unknown));

static_assert(are<Text>(&DeviceReport::device, &DeviceReport::source));
static_assert(are<Maybe<Text>>(&DeviceReport::name, &DeviceReport::allocator_settings));
static_assert(are<Maybe<U64>>(&DeviceReport::capacity, &DeviceReport::room, &DeviceReport::reserved,
                              &DeviceReport::device_free, &DeviceReport::peak_reserved));
static_assert(are<U64>(&DeviceReport::events, &DeviceReport::allocated,
                       &DeviceReport::peak_allocated, &DeviceReport::ooms, &DeviceReport::retries,
                       &DeviceReport::cache_releases, &DeviceReport::segments_allocated));
static_assert(are<Maybe<AfterSteps>>(&DeviceReport::after_steps));
static_assert(are<List<TrendPoint>>(&DeviceReport::trend));
static_assert(are<Maybe<FailedRequest>>(&DeviceReport::last_oom));
static_assert(are<Maybe<double>>(&DeviceReport::memory_fraction));
static_assert(are<PeakReport>(&DeviceReport::at_peak));
static_assert(are<Maybe<Breakdown>>(&DeviceReport::breakdown));
static_assert(are<Reasons>(&DeviceReport::unknown, &DeviceReport::estimates));

static_assert(are<Text>(&StageReport::name, &StageReport::device));
static_assert(are<bool>(&StageReport::automatic));
static_assert(are<U64>(&StageReport::calls, &StageReport::peak, &StageReport::begin,
                       &StageReport::end, &StageReport::retained_most));
static_assert(are<Maybe<U64>>(&StageReport::peak_reserved));
static_assert(are<std::int64_t>(&StageReport::retained, &StageReport::retained_total));

static_assert(are<U64>(&PinnedReport::peak, &PinnedReport::locked, &PinnedReport::requested));

static_assert(are<std::int64_t>(&ProcessReport::pid, &ProcessReport::parent_pid));
static_assert(are<Text>(&ProcessReport::hostname, &ProcessReport::program,
                        &ProcessReport::recording));
static_assert(are<Maybe<std::int64_t>>(&ProcessReport::rank));
static_assert(are<Role>(&ProcessReport::role));
static_assert(are<U64>(&ProcessReport::attempt, &ProcessReport::attempts, &ProcessReport::workers,
                       &ProcessReport::steps, &ProcessReport::lost_events,
                       &ProcessReport::dropped_events));
static_assert(are<bool>(&ProcessReport::is_snapshot));
static_assert(are<Outcome>(&ProcessReport::outcome));
static_assert(are<Maybe<int>>(&ProcessReport::exit_code));
static_assert(are<Maybe<Text>>(&ProcessReport::exception));
static_assert(are<double>(&ProcessReport::started, &ProcessReport::seconds));
static_assert(are<Maybe<double>>(&ProcessReport::seconds_per_step));
static_assert(are<Maybe<U64>>(&ProcessReport::rss, &ProcessReport::peak_rss,
                              &ProcessReport::peak_unshared, &ProcessReport::malloc_free));
static_assert(are<Maybe<PinnedReport>>(&ProcessReport::pinned));
static_assert(are<List<DeviceReport>>(&ProcessReport::devices));
static_assert(are<List<StageReport>>(&ProcessReport::stages));
static_assert(are<List<Text>>(&ProcessReport::open_stages));
static_assert(are<Reasons>(&ProcessReport::unknown));

static_assert(are<Text>(&HostReport::hostname, &HostReport::recording));
static_assert(are<Maybe<U64>>(&HostReport::pss, &HostReport::shm, &HostReport::cgroup,
                              &HostReport::peak_pss, &HostReport::peak_shm,
                              &HostReport::shm_capacity, &HostReport::peak_cgroup,
                              &HostReport::cgroup_limit, &HostReport::peak_memory,
                              &HostReport::memory_capacity, &HostReport::oom_kills));
static_assert(are<Reasons>(&HostReport::unknown));

static_assert(are<Text>(&Evidence::label, &Evidence::text));
static_assert(are<Maybe<SourceLine>>(&Evidence::where));

static_assert(are<Kind>(&Finding::kind));
static_assert(are<Severity>(&Finding::severity));
static_assert(are<Text>(&Finding::summary, &Finding::advice, &Finding::hostname, &Finding::device));
static_assert(are<List<Evidence>>(&Finding::evidence));
static_assert(are<Maybe<std::int64_t>>(&Finding::pid, &Finding::rank));
static_assert(are<Maybe<SourceLine>>(&Finding::where));
static_assert(are<Maybe<Text>>(&Finding::holder, &Finding::cured_by));
static_assert(are<Maybe<U64>>(&Finding::bytes_per_step, &Finding::fail_step,
                              &Finding::predicted_fail_step));
static_assert(are<bool>(&Finding::per_iteration));
static_assert(are<Maybe<double>>(&Finding::seconds_left));
static_assert(are<Replay>(&Finding::replay));

static_assert(are<Text>(&Caveat::kind, &Caveat::errs, &Caveat::summary));
static_assert(are<Maybe<SourceLine>>(&Caveat::where));

static_assert(are<Text>(&FirstFailure::hostname, &FirstFailure::cause));
static_assert(are<std::int64_t>(&FirstFailure::pid, &FirstFailure::rank));
static_assert(are<U64>(&FirstFailure::attempt, &FirstFailure::step));
static_assert(are<Maybe<SourceLine>>(&FirstFailure::where));

static_assert(are<Text>(&Stop::reason, &Stop::detail));
static_assert(are<Maybe<SourceLine>>(&Stop::where));

static_assert(are<Maybe<bool>>(&Fit::fits));
static_assert(are<bool>(&Fit::complete));
static_assert(are<Text>(&Fit::summary));
static_assert(are<U64>(&Fit::steps));
static_assert(are<Maybe<U64>>(&Fit::headroom, &Fit::needs));
static_assert(are<Maybe<std::int64_t>>(&Fit::largest));
static_assert(are<List<Text>>(&Fit::gpus, &Fit::tight_gpus));

static_assert(are<bool>(&Report::is_virtual, &Report::complete));
static_assert(are<Outcome>(&Report::outcome));
static_assert(are<Maybe<int>>(&Report::exit_code, &Report::signal));
static_assert(are<List<ProcessReport>>(&Report::processes));
static_assert(are<Maybe<std::size_t>>(&Report::focus));
static_assert(are<U64>(&Report::unlisted_processes));
static_assert(are<Maybe<FirstFailure>>(&Report::first_failure));
static_assert(are<List<HostReport>>(&Report::hosts));
static_assert(are<List<Finding>>(&Report::findings));
static_assert(are<List<Caveat>>(&Report::caveats));
static_assert(are<Maybe<Stop>>(&Report::stop));
static_assert(are<Maybe<Fit>>(&Report::fit));
static_assert(are<List<Text>>(&Report::notices));

static_assert(std::is_same_v<StageResult, std::map<Text, StageFigures>>);
static_assert(std::is_same_v<Reasons, std::map<Text, Text>>);
static_assert(std::is_base_of_v<std::runtime_error, Error>);
static_assert(std::three_way_comparable<SourceLine>);
static_assert(std::is_constructible_v<Stage, std::string_view>);
static_assert(std::is_constructible_v<Recording, std::filesystem::path>);

TEST(PublicApi, FunctionsKeepTheirSignaturesAndAreExported) {
  using std::filesystem::path;
  const std::tuple<bool (*)(), Reading (*)(std::string_view), Maybe<U64> (*)(std::string_view),
                   void (*)(), Report (*)(const path&), Text (*)(const Report&), void (Stage::*)(),
                   StageResult (Stage::*)() const, StageFigures (Stage::*)(const Text&) const,
                   void (Recording::*)()>
      functions{attach,
                read,
                read_free,
                step,
                load,
                to_json,
                &Stage::end,
                &Stage::result,
                &Stage::operator[],
                &Recording::stop};
  EXPECT_TRUE(std::apply([](auto... each) { return ((each != nullptr) && ...); }, functions));
}

// On 64-bit Linux with libstdc++. If one has to change, raise SOVERSION in CMakeLists.txt.
TEST(PublicApi, StructsKeepTheSizesOfSoversionThree) {
  EXPECT_EQ(sizeof(StageFigures), 48);
  EXPECT_EQ(sizeof(Reading), 64);
  EXPECT_EQ(sizeof(SourceLine), 72);
  EXPECT_EQ(sizeof(Place), 144);
  EXPECT_EQ(sizeof(LibraryLine), 80);
  EXPECT_EQ(sizeof(LineBytes), 136);
  EXPECT_EQ(sizeof(ModuleBytes), 48);
  EXPECT_EQ(sizeof(TensorRow), 344);
  EXPECT_EQ(sizeof(Categories), 48);
  EXPECT_EQ(sizeof(PeakReport), 392);
  EXPECT_EQ(sizeof(FailedRequest), 248);
  EXPECT_EQ(sizeof(AfterSteps), 16);
  EXPECT_EQ(sizeof(TrendPoint), 32);
  EXPECT_EQ(sizeof(Breakdown), 136);
  EXPECT_EQ(sizeof(DeviceReport), 1632);
  EXPECT_EQ(sizeof(StageReport), 144);
  EXPECT_EQ(sizeof(PinnedReport), 24);
  EXPECT_EQ(sizeof(ProcessReport), 568);
  EXPECT_EQ(sizeof(CellReport), 128);
  EXPECT_EQ(sizeof(HostReport), 288);
  EXPECT_EQ(sizeof(Evidence), 144);
  EXPECT_EQ(sizeof(Finding), 456);
  EXPECT_EQ(sizeof(Caveat), 200);
  EXPECT_EQ(sizeof(FirstFailure), 176);
  EXPECT_EQ(sizeof(Stop), 144);
  EXPECT_EQ(sizeof(Fit), 1832);
  EXPECT_EQ(sizeof(Report), 2344);
  EXPECT_EQ(sizeof(Stage), 64);
  EXPECT_EQ(sizeof(Recording), 48);
}

template <class... Enum>
bool count_from_zero(Enum... values) {
  int next = 0;
  return ((static_cast<int>(values) == next++) && ...);
}

TEST(PublicApi, EnumsKeepTheirNumbers) {
  EXPECT_TRUE(count_from_zero(Outcome::finished, Outcome::device_oom, Outcome::killed,
                              Outcome::failed, Outcome::running, Outcome::unknown));
  EXPECT_TRUE(count_from_zero(Role::main, Role::worker));
  EXPECT_TRUE(count_from_zero(Kind::host_limit, Kind::leak, Kind::gc_cycle, Kind::outside_allocator,
                              Kind::fragmentation, Kind::batch_spike, Kind::too_large,
                              Kind::host_leak, Kind::worker_growth, Kind::rank_imbalance,
                              Kind::growing, Kind::alloc_retries, Kind::wasteful_release,
                              Kind::caught_oom, Kind::waste));
  EXPECT_TRUE(count_from_zero(Cause::graph_without_backward, Cause::kept_after_use,
                              Cause::checkpoint_copy, Cause::earlier_model, Cause::exception,
                              Cause::untrained_gradients, Cause::checkpointing_off,
                              Cause::optimizer_temporaries, Cause::logits, Cause::attention_matrix,
                              Cause::broadcast, Cause::hooks, Cause::prefetch));
  EXPECT_TRUE(count_from_zero(Severity::error, Severity::warning, Severity::note));
  EXPECT_TRUE(count_from_zero(Replay::not_run, Replay::cured, Replay::no_cure, Replay::unfaithful));
}

}  // namespace
}  // namespace memgauge::released
