#include <algorithm>
#include <utility>

#include "core/text.h"
#include "models/mixers.h"

namespace lockstep {
namespace {

std::vector<MixerEntry>& entries() {
  static const std::vector<std::string> has_no_state_or_heads = {"state", "head_width", "heads"};
  static const std::vector<std::string> has_no_heads = {"head_width", "heads"};
  static std::vector<MixerEntry> all{
      {"lstm", "LSTMMixer", make_lstm, has_no_state_or_heads},
      {"gru", "GRUMixer", make_gru, has_no_state_or_heads},
      {"s4d_lin", "S4DMixer", make_s4d_lin, has_no_heads},
      {"s4d_legs", "UpstreamS4DMixer", make_s4d_legs, has_no_heads},
      {"s4", "UpstreamS4Mixer", make_s4, has_no_heads},
      {"mamba", "MambaMixer", make_mamba, has_no_heads},
      {"mamba_upstream", "UpstreamMambaMixer", make_mamba_upstream, has_no_heads},
      {"mamba2", "UpstreamMamba2Mixer", make_mamba2, {"heads"}},
      {"mamba3", "Mamba3Mixer", make_mamba3, {"heads"}},
      {"attention", "AttentionMixer", make_attention, {"state", "head_width"}},
      {"cnn", "ConvMixer", make_cnn, has_no_state_or_heads},
      {"tcn", "TCNMixer", make_tcn, has_no_state_or_heads},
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
