// The same random work on each multiprocessor of a GPU, or on each core of a CPU. It names the one
// that differs from its peers, or from the host where the result is defined.

#include "probes/units.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <set>
#include <span>

#include "checks/majority.h"
#include "core/text.h"
#include "device/device.h"
#include "device/multiprocessors.h"
#include "host/cores.h"
#include "lockstep/error.h"
#include "probes/probe.h"

namespace lockstep::probes {
namespace {

using kernels::UnitLane;
using kernels::UnitReport;
using Hashes = decltype(UnitReport::hashes);

constexpr int kCacheWords = 1 << 16;  // 256 KiB, which stays in a core's own caches

/// Those of the defined units, and of the special functions as this host's library computes them.
Hashes hashes_on_host(uint32_t seed, int local_words) {
  Hashes sums = {};
  std::vector<UnitLane> readers;
  for (uint32_t lane = 0; lane < kernels::kUnitLanes; ++lane) {
    const UnitLane& start = readers.emplace_back(seed, lane);
    Hashes hashes = {};
    kernels::hash_arithmetic(start, hashes);
    hashes[kernels::kSpecialFunctions] = kernels::hash_of(start, [](UnitLane& own) {
      const float x = own.single();
      own.note(std::exp(x), std::log(std::fabs(x)), std::sin(x));
    });
    std::ranges::transform(sums, hashes, sums.begin(), std::plus());
  }
  std::vector<uint32_t> memory(local_words);
  for (int pass = 0; pass < 2; ++pass) {
    for (int i = 0; i < local_words; ++i) memory[i] = kernels::local_word(seed, pass, i);
    for (int i = 0; i < local_words; ++i) readers[i % kernels::kUnitLanes].note(memory[i]);
  }
  for (const UnitLane& reader : readers) sums[kernels::kLocalMemory] += reader.hash();
  return sums;
}

/// LibTorch's products take a core's widest vector and matrix instructions.
uint32_t hash_of_products(uint32_t seed) {
  constexpr int64_t kSide = 128;
  UnitLane lane(seed, 0);
  const at::Tensor factors = at::empty({2, kSide, kSide});
  for (float& x : std::span(factors.data_ptr<float>(), factors.numel())) x = lane.single();
  for (const at::ScalarType type : {at::kDouble, at::kFloat, at::kBFloat16}) {
    const at::Tensor product = factors[0].to(type).mm(factors[1].to(type)).to(at::kDouble);
    for (const double x : std::span(product.data_ptr<double>(), product.numel())) lane.note(x);
  }
  return lane.hash();
}

std::vector<UnitReport> work_cores(const std::vector<int>& cores, uint32_t seed) {
  // Each new thread takes this count, and so keeps LibTorch's work on its own core.
  const std::shared_ptr<void> restore(
      nullptr, [threads = at::get_num_threads()](void*) { at::set_num_threads(threads); });
  at::set_num_threads(1);
  std::vector<UnitReport> reports;
  for (const int core : cores) {
    reports.push_back(
        std::async(std::launch::async, [&] {
          // LLVM's OpenMP unbinds a thread when it first meets it.
          at::init_num_threads();
          hash_of_products(seed);
          host::bind_thread(core);
          UnitReport report = {static_cast<uint32_t>(core), hashes_on_host(seed, kCacheWords)};
          report.hashes[kernels::kMatrix] = hash_of_products(seed);
          return report;
        }).get());
  }
  return reports;
}

/// `host` is given for a GPU, and then judges the defined units.
void judge(const std::vector<UnitReport>& reports, const std::optional<Hashes>& host) {
  const std::array<const char*, kernels::kUnits> names = {
      "fp32 arithmetic",    "fp64 arithmetic",
      "integer arithmetic", host ? "shared memory" : "cache",
      "special functions",  host ? "matrix instructions" : "vector and matrix instructions"};
  std::vector<std::string> findings;
  for (int unit = 0; unit < kernels::kUnits; ++unit) {
    const bool by_host = host && unit < kernels::kDefinedUnits;
    std::vector<checks::Vote<uint32_t>> votes;
    for (const UnitReport& report : reports)
      votes.push_back({report.place, report.hashes.at(unit)});
    const std::optional<uint32_t> right = by_host ? host->at(unit) : majority_of(votes);
    std::set<uint32_t> places;
    for (const UnitReport& report : reports) {
      if (report.hashes.at(unit) != right) places.insert(report.place);
    }
    if (places.empty()) continue;
    std::vector<std::string> numbers;
    for (const uint32_t place : places) numbers.push_back(std::to_string(place));
    const char* rival = right ? "the others" : "each other, with no majority";
    findings.push_back(fmt::format("the {} of {}{} {} gave other bits than {}", names.at(unit),
                                   host ? "multiprocessor" : "core", places.size() > 1 ? "s" : "",
                                   join(numbers, ", ", 8), by_host ? "the host" : rival));
  }
  if (!findings.empty()) throw WrongResult(join(findings, "; "));
}

void check_units(Round& round) {
  const c10::Device id = round.device.id();
  const std::optional<Multiprocessors> gpu = multiprocessors_of(id);
  const std::vector<int> cores = host::allowed_cores(::getpid());
  if (!gpu && !id.is_cpu()) throw Unsupported("this build has no kernel for " + id.str());
  if (!gpu && !host::kBindsThreads) throw Unsupported("this system cannot keep work on one core");
  if (!gpu && cores.size() == 1) throw Unsupported("this process has one core, so it has no peer");

  constexpr int kMostTriesToReachAll = 16;
  const size_t places = gpu ? gpu->count : cores.size();
  const auto seed = static_cast<uint32_t>(round.random());
  const auto host = gpu ? std::optional(hashes_on_host(seed, gpu->local_words)) : std::nullopt;
  std::set<uint32_t> visited;
  for (int tries = 0; round.has_time() || (visited.size() < places && tries < kMostTriesToReachAll);
       ++tries) {
    const Stopwatch clock;
    const std::vector<UnitReport> reports =
        gpu ? work_multiprocessors(id, *gpu, seed) : work_cores(cores, seed);
    const int64_t tests =
        std::ssize(reports) * kernels::kUnits * kernels::kUnitLanes * kernels::kUnitTurns;
    round.timings.push_back({1e-9 * static_cast<double>(tests), clock.seconds()});
    judge(reports, host);
    round.checked += tests;
    for (const UnitReport& report : reports) visited.insert(report.place);
  }
  round.coverage =
      fmt::format("{} of {} {}", visited.size(), places, gpu ? "multiprocessors" : "cores");
  if (visited.size() < places) throw Error("its work reached only " + round.coverage);
  if (gpu) round.coverage += ", " + matrix_coverage(round.device.card(), gpu->code_version);
}

}  // namespace

std::string matrix_coverage(const Card& card, int code_version) {
  const auto text = [](const Card& of) {
    const std::string_view types = traits_of(of).mma.names;
    return types.empty() ? "no mma" : "mma in " + std::string(types);
  };
  const std::string ran = text({card.vendor, code_version});
  if (ran == text(card)) return ran;
  throw WrongBuild(
      fmt::format("this build's code is for sm_{} and has {}, but the card has {}; build with "
                  "-DCMAKE_CUDA_ARCHITECTURES={}",
                  code_version, ran, text(card), card.version));
}

std::vector<Probe> unit_probes() {
  return {{"units", "peers", "G tests/s", false, 0.5, check_units}};
}

}  // namespace lockstep::probes
