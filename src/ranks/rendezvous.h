#pragma once

// How ranks find each other in a store that may hold an earlier run's keys, or be another job's.
// Rank 0 posts a notice with a new id. Each other rank leaves a card under that id, and gets an
// answer under its card's own new id. So nothing old can be mistaken for either.

#include <string>
#include <vector>

namespace lockstep::ranks {

class MeetingStore {
 public:
  virtual ~MeetingStore() = default;
  virtual void set(const std::string& key, const std::string& value) = 0;
  /// Waits for the key.
  virtual std::string get(const std::string& key) = 0;
  virtual bool has(const std::string& key) = 0;
};

struct Attendee {
  int rank = 0;
  int ranks = 1;
  std::string job;                   // the launcher's name for it, if any
  std::string directory;             // --out, which stands for a job that has no name
  std::string series;                // of that directory, which hosts may know by different paths
  std::vector<std::string> purpose;  // in words, such as "--seed 1"
};

/// Returns, once all have come, an id that only these ranks share. Throws `GroupBroken`.
///
/// `outlives_rank_0`: the store is a launcher's or a file. Otherwise its notice cannot be old, so a
/// rank of another job leaves at once and disturbs no one.
std::string meet(MeetingStore& store, const Attendee& own, bool outlives_rank_0,
                 double timeout_seconds);

}  // namespace lockstep::ranks
