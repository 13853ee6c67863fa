#pragma once

// The ranks of a data-parallel run, as one of them sees them. See docs/data-parallel.md.

#include <ATen/core/ATen_fwd.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/error.h"

namespace lockstep {

class Device;

/// After this the ranks are out of step for good, so the run ends.
class GroupBroken : public Error {
 public:
  /// `cause` is that of a `StopRecord`: request if the launch or the flags are at fault, crash if
  /// this machine is, and otherwise lost_rank.
  GroupBroken(std::string cause, const std::string& event)
      : Error(event), cause_(std::move(cause)) {}
  const std::string& cause() const { return cause_; }

 private:
  std::string cause_;
};

/// Every rank makes the same calls in the same order. A call returns when this rank's part is done,
/// or throws `GroupBroken`. Tensors are flat and on the rank's device.
class RankGroup {
 public:
  using Words = std::vector<int64_t>;

  /// `place` is this rank's host and card.
  RankGroup(int rank, int size, const Device& device, std::string place)
      : rank_(rank), size_(size), device_(device), place_(std::move(place)) {}
  RankGroup(const RankGroup&) = delete;
  RankGroup& operator=(const RankGroup&) = delete;
  virtual ~RankGroup() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }
  const Device& device() const { return device_; }

  /// Sends consecutive pieces of `in` to the ranks in turn, and fills `out` likewise.
  virtual void all_to_all(const at::Tensor& out, const Words& from_each, const at::Tensor& in,
                          const Words& to_each) = 0;
  /// Of `size()` equal slices, each rank sends the one with its number and receives the others.
  virtual void all_gather(const at::Tensor& slices) = 0;
  /// The backend's own sum, in place.
  virtual void all_reduce(const at::Tensor& values) = 0;

  /// Gives each rank its own short message, and returns theirs. All have one length.
  std::vector<Words> tell(const std::vector<Words>& to_each);
  std::vector<Words> gather(const Words& own) { return tell(std::vector(size_, own)); }
  /// Cut to a few hundred bytes.
  std::vector<std::string> gather_text(const std::string& own);
  bool any(bool own);
  /// "rank 3 on node1 (GPU-5c3e)", for each rank.
  std::vector<std::string> gather_names();

 private:
  int rank_;
  int size_;
  const Device& device_;
  std::string place_;
};

}  // namespace lockstep
