#pragma once

// The built-in mixers. Each is a `MakeMixer`, listed in registry.cpp.

#include <string>

#include "lockstep/mixer.h"

namespace lockstep {

Mixer make_lstm(const ParameterScope& scope, const ModelDefinition& sizes, int sweep);
Mixer make_gru(const ParameterScope& scope, const ModelDefinition& sizes, int sweep);
Mixer make_s4d_lin(const ParameterScope& scope, const ModelDefinition& sizes, int sweep);
Mixer make_s4d_legs(const ParameterScope& scope, const ModelDefinition& sizes, int sweep);
Mixer make_s4(const ParameterScope& scope, const ModelDefinition& sizes, int sweep);
Mixer make_mamba(const ParameterScope& scope, const ModelDefinition& sizes, int sweep);
Mixer make_mamba_upstream(const ParameterScope& scope, const ModelDefinition& sizes, int sweep);
Mixer make_mamba2(const ParameterScope& scope, const ModelDefinition& sizes, int sweep);
Mixer make_mamba3(const ParameterScope& scope, const ModelDefinition& sizes, int sweep);
Mixer make_attention(const ParameterScope& scope, const ModelDefinition& sizes, int sweep);
Mixer make_cnn(const ParameterScope& scope, const ModelDefinition& sizes, int sweep);
Mixer make_tcn(const ParameterScope& scope, const ModelDefinition& sizes, int sweep);

struct MixerEntry {
  std::string name;
  std::string label;
  MakeMixer make;
  std::vector<std::string> ignored_keys = {};  // of a zoo's row; none is known for a user's mixer
};

/// Throws `Error` if there is none of that name.
MixerEntry find_mixer(const std::string& name);

}  // namespace lockstep
