#include <algorithm>
#include <utility>

#include "core/text.h"
#include "models/mixers.h"

namespace lockstep {
namespace {

std::vector<MixerEntry>& entries() {
  static std::vector<MixerEntry> all{
      {"lstm", "LSTMMixer", make_lstm},
      {"gru", "GRUMixer", make_gru},
      {"s4d_lin", "S4DMixer", make_s4d_lin},
      {"s4d_legs", "UpstreamS4DMixer", make_s4d_legs},
      {"s4", "UpstreamS4Mixer", make_s4},
      {"mamba", "MambaMixer", make_mamba},
      {"mamba_upstream", "UpstreamMambaMixer", make_mamba_upstream},
      {"mamba2", "UpstreamMamba2Mixer", make_mamba2},
      {"mamba3", "Mamba3Mixer", make_mamba3},
      {"attention", "AttentionMixer", make_attention},
      {"cnn", "ConvMixer", make_cnn},
      {"tcn", "TCNMixer", make_tcn},
  };
  return all;
}

auto position_of(const std::string& name) {
  return std::find_if(entries().begin(), entries().end(),
                      [&](const MixerEntry& entry) { return entry.name == name; });
}

}  // namespace

void register_mixer(const std::string& name, const std::string& label, MakeMixer make) {
  if (position_of(name) != entries().end()) {
    throw Error("there is already a mixer named \"" + name + "\"");
  }
  entries().push_back({name, label, std::move(make)});
}

std::vector<std::string> mixer_names() {
  std::vector<std::string> names;
  for (const MixerEntry& entry : entries()) names.push_back(entry.name);
  return names;
}

MixerEntry find_mixer(const std::string& name) {
  const auto entry = position_of(name);
  if (entry == entries().end()) {
    throw Error("mixer: \"" + name + "\" is not one of " + join(mixer_names()));
  }
  return *entry;
}

}  // namespace lockstep
