// The only file with c10d's headers, which are slow to compile. cmake/Collectives.cmake defines
// USE_C10D_GLOO and USE_C10D_NCCL for it.

#include "ranks/c10d_group.h"

#include <fmt/format.h>

#include <cstdlib>

#include "device/device.h"

#ifdef USE_DISTRIBUTED
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#if __has_include(<torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>)
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#else
#include <torch/csrc/distributed/c10d/nccl2/ProcessGroupNCCL.hpp>
#define LOCKSTEP_NCCL2
#endif

#include "core/text.h"
#include "io/sha256.h"
#endif

namespace lockstep::ranks {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

uint16_t master_port() {
  const std::string text = variable("MASTER_PORT");
  const auto port = std::strtol(text.c_str(), nullptr, 10);
  if (port < 1 || port > UINT16_MAX || std::to_string(port) != text) {
    throw Error(fmt::format("MASTER_PORT is '{}', not a port from 1 to {}", text, UINT16_MAX));
  }
  return static_cast<uint16_t>(port);
}

}  // namespace

std::string backend_for(const Device& device) {
  std::string obstacle = "ranks can exchange only between CPUs, or between NVIDIA GPUs";
  if (device.id().is_cpu()) {
#ifdef USE_C10D_GLOO
    return "gloo";
#endif
    obstacle = "this build was made without Gloo's headers; see docs/data-parallel.md";
  } else if (device.id().is_cuda()) {
#ifdef USE_C10D_NCCL
    return "nccl";
#endif
    obstacle = "this build was made without NCCL's headers or nvcc; see docs/data-parallel.md";
  }
  throw Error(fmt::format("--data-parallel cannot run on {}: {}", device.id().str(), obstacle));
}

void check_meeting_place(const Launch& launch) {
  if (!variable("MASTER_ADDR").empty()) {
    master_port();
  } else if (launch.job.empty()) {
    throw Error(
        "--data-parallel: this launcher does not name its job, so set MASTER_ADDR to rank 0's host "
        "and MASTER_PORT to a free port there");
  }
}

#ifdef USE_DISTRIBUTED
namespace {

using Backend = c10::intrusive_ptr<c10d::Backend>;
using Store = c10::intrusive_ptr<c10d::Store>;

/// A little after the supervisor's, which knows better whose fault a silence is.
std::chrono::milliseconds timeout_of(const Meeting& meeting) {
  constexpr double kMarginSeconds = 10;
  constexpr double kLongestSeconds = 1e6;  // the backends count milliseconds in 32 bits
  const double seconds = std::min(meeting.timeout_seconds + kMarginSeconds, kLongestSeconds);
  return std::chrono::milliseconds(static_cast<int64_t>(1000 * seconds));
}

Store open_store(const Meeting& meeting) {
  const RankRecord& own = meeting.launch.rank;
  Store store;
  if (const std::string host = variable("MASTER_ADDR"); !host.empty()) {
    c10d::TCPStoreOptions options;
    options.port = master_port();
    options.isServer = own.rank == 0 && variable("TORCHELASTIC_USE_AGENT_STORE") != "True";
    options.waitWorkers = false;
    options.timeout = timeout_of(meeting);
    store = c10::make_intrusive<c10d::TCPStore>(host, options);
  } else {
    io::Sha256 job;  // its name may hold any character
    job.update(meeting.launch.job.data(), meeting.launch.job.size());
    const auto file = meeting.out / ".ranks" / ("store-" + job.hex_digest().substr(0, 16));
    std::filesystem::create_directories(file.parent_path());
    store = c10::make_intrusive<c10d::FileStore>(file.string(), static_cast<int>(own.world_size));
    store->setTimeout(timeout_of(meeting));
  }
  // One store may outlive a restart, and serve each run of a script.
  const std::string prefix = "lockstep/" + variable("TORCHELASTIC_RESTART_COUNT");
  const int64_t run = store->add(fmt::format("{}/runs/{}", prefix, own.rank), 1);
  return c10::make_intrusive<c10d::PrefixStore>(fmt::format("{}/{}", prefix, run), store);
}

Backend open_backend(const Meeting& meeting, const Store& store, const Device& device) {
  const auto rank = static_cast<int>(meeting.launch.rank.rank);
  const auto size = static_cast<int>(meeting.launch.rank.world_size);
#ifdef USE_C10D_GLOO
  if (device.id().is_cpu()) {
    using Gloo = c10d::ProcessGroupGloo;
    const auto options = Gloo::Options::create(timeout_of(meeting));
    const std::string interface = variable("GLOO_SOCKET_IFNAME");
    const bool one_host = meeting.launch.ranks_on_host == size;
    options->devices = {!interface.empty() ? Gloo::createDeviceForInterface(interface)
                        : one_host         ? Gloo::createDeviceForHostname("127.0.0.1")
                                           : Gloo::createDefaultDevice()};
    return c10::make_intrusive<Gloo>(store, rank, size, options);
  }
#endif
#ifdef USE_C10D_NCCL
  if (device.id().is_cuda()) {
#ifdef LOCKSTEP_NCCL2
    using Nccl = c10d::nccl2::ProcessGroupNCCL;
#else
    using Nccl = c10d::ProcessGroupNCCL;
#endif
    const auto options = Nccl::Options::create();
    options->timeout = timeout_of(meeting);
    const Backend backend = c10::make_intrusive<Nccl>(store, rank, size, options);
#ifdef LOCKSTEP_NCCL2
    backend->setBoundDeviceId(device.id());  // this one connects here, and not at its first use
#endif
    return backend;
  }
#endif
  throw Error("there is no backend for " + device.id().str());
}

class C10dGroup final : public RankGroup {
 public:
  C10dGroup(const Meeting& meeting, const Device& device)
      : RankGroup(static_cast<int>(meeting.launch.rank.rank),
                  static_cast<int>(meeting.launch.rank.world_size), device, meeting.place),
        on_waiting_(meeting.on_waiting) {
    Store store;
    std::string purpose;
    wait_for([&] {
      store = open_store(meeting);
      if (rank() == 0) store->set("purpose", meeting.purpose);
      purpose = store->get_to_str("purpose");
    });
    if (purpose != meeting.purpose) {
      throw GroupBroken("crash", fmt::format("was started for other work ({}) than rank 0 ({})",
                                             meeting.purpose, purpose));
    }
    wait_for([&] { backend_ = open_backend(meeting, store, device); });
  }

  ~C10dGroup() override {
    std::uncaught_exceptions() > 0 ? backend_->abort() : backend_->shutdown();
  }

  void all_to_all(const at::Tensor& out, const Words& from_each, const at::Tensor& in,
                  const Words& to_each) override {
    transfer([&, out = out, from_each = from_each, in = in, to_each = to_each]() mutable {
      return Transfers{backend_->alltoall_base(out, in, from_each, to_each)};
    });
  }

  void all_gather(const at::Tensor& slices) override {
    const std::vector<at::Tensor> each = slices.chunk(size());
    transfer([&, whole = slices, own = each[rank()]]() mutable {
      if (whole.is_cuda()) return Transfers{backend_->_allgather_base(whole, own)};
      // c10d's all-gather for Gloo goes through a new buffer, which takes longer than the sending.
      Transfers transfers;
      for (int distance = 1; distance < size(); ++distance) {
        const int sender = (rank() + size() - distance) % size();
        std::vector<at::Tensor> theirs{each[sender]};
        std::vector<at::Tensor> ours{own};
        transfers.push_back(backend_->recv(theirs, sender, 0));
        transfers.push_back(backend_->send(ours, (rank() + distance) % size(), 0));
      }
      return transfers;
    });
  }

  void all_reduce(const at::Tensor& values) override {
    std::vector<at::Tensor> tensors{values};
    transfer([&] { return Transfers{backend_->allreduce(tensors)}; });
  }

 private:
  using Transfers = std::vector<c10::intrusive_ptr<c10d::Work>>;

  void transfer(const std::function<Transfers()>& start) const {
    device().synchronize();  // or a card that hangs would seem to be waiting for the others
    wait_for([&] {
      for (const auto& one : start()) one->wait();
      device().synchronize();
    });
  }

  void wait_for(const std::function<void()>& others) const {
    on_waiting_(true);
    try {
      others();
    } catch (const std::exception& error) {
      throw GroupBroken("lost_rank",
                        fmt::format("lost the other ranks ({})", first_line(error.what())));
    }
    on_waiting_(false);
  }

  std::function<void(bool)> on_waiting_;
  Backend backend_;
};

}  // namespace

std::unique_ptr<RankGroup> connect(const Meeting& meeting, const Device& device) {
  return std::make_unique<C10dGroup>(meeting, device);
}
#else
std::unique_ptr<RankGroup> connect(const Meeting& /*meeting*/, const Device& device) {
  throw Error("this build has no " + backend_for(device));
}
#endif

}  // namespace lockstep::ranks
