#include "compare/places.h"

#include "core/text.h"

namespace lockstep::compare {
namespace {

std::string labelled(const char* label, const std::string& value) {
  return value.empty() ? value : label + value;
}

std::string join_known(std::vector<std::string> parts) {
  std::erase(parts, "");
  return join(parts);
}

}  // namespace

std::string card_of(const MachineRecord& machine) {
  return join_known({machine.gpu_uuid, labelled("PCI ", machine.gpu_pci),
                     labelled("serial ", machine.gpu_serial)});
}

std::string place_of(const LoadedRun& run) {
  const MachineRecord& machine = run.manifest.machine;
  return run.path + labelled(" on ", join_known({machine.host, card_of(machine)}));
}

std::string places_of(const std::vector<LoadedRun>& runs, const Group& members) {
  constexpr size_t kMostHosts = 8;
  constexpr size_t kMostRuns = 3;  // of a host
  std::vector<std::string> hosts;
  for (const Group& group :
       group_by(members, [&](size_t run) { return runs[run].manifest.machine.host; })) {
    std::vector<std::string> paths;
    for (const size_t run : group) {
      paths.push_back(runs[run].path);
    }
    hosts.push_back(join(paths, ", ", kMostRuns) +
                    labelled(" on ", runs[group[0]].manifest.machine.host));
  }
  return join(hosts, "; ", kMostHosts);
}

}  // namespace lockstep::compare
