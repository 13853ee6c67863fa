#include "device/device_name.h"

#include <regex>

#include "lockstep/error.h"

namespace lockstep {

DeviceName parse_device_name(const std::string& text) {
  std::smatch match;
  if (!std::regex_match(text, match, std::regex("cpu|mps|(?:cuda|xpu)(?::([0-9]{1,4}))?"))) {
    throw Error("--device takes cpu, cuda, cuda:N, mps, xpu or xpu:N, not '" + text + "'");
  }
  return {text.substr(0, text.find(':')),
          match[1].matched ? std::optional(std::stoi(match[1])) : std::nullopt};
}

}  // namespace lockstep
