#include "host/machine.h"

#include <fmt/format.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <fstream>
#include <map>

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

namespace lockstep::host {
namespace {

utsname system_names() {
  utsname names = {};
  ::uname(&names);
  return names;
}

/// The first value of each key of /proc/cpuinfo.
std::map<std::string, std::string> read_cpuinfo() {
  std::map<std::string, std::string> values;
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line) && !line.empty();) {
    const size_t colon = line.find(": ");
    if (colon == std::string::npos) continue;
    const std::string key = line.substr(0, line.find_last_not_of(" \t", colon - 1) + 1);
    values.emplace(key, line.substr(colon + 2, line.find_last_not_of(' ') - colon - 1));
  }
  return values;
}

}  // namespace

std::string host_name() {
  return system_names().nodename;
}

std::string cpu_model() {
#ifdef __APPLE__
  std::array<char, 256> brand{};
  size_t size = brand.size() - 1;
  if (::sysctlbyname("machdep.cpu.brand_string", brand.data(), &size, nullptr, 0) == 0) {
    return brand.data();
  }
#endif
  auto info = read_cpuinfo();
  if (!info["model name"].empty()) return info["model name"];
  const std::string processor = system_names().machine;
  // Linux on Arm gives numbers only, which still tell one model from another.
  if (info["CPU part"].empty()) return processor;
  return fmt::format("{} (implementer {}, part {})", processor, info["CPU implementer"],
                     info["CPU part"]);
}

std::string platform_name() {
  const utsname names = system_names();
  std::string platform = std::string(names.sysname) + "-" + names.release + "-" + names.machine;
#ifdef _CS_GNU_LIBC_VERSION
  std::array<char, 64> version{};  // "glibc 2.36"
  if (::confstr(_CS_GNU_LIBC_VERSION, version.data(), version.size()) > 0) {
    std::string library = version.data();
    std::erase(library, ' ');
    platform += "-with-" + library;
  }
#endif
  return platform;
}

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts = {};
  std::array<char, 32> text{};
  return {text.data(),
          std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", ::gmtime_r(&now, &parts))};
}

}  // namespace lockstep::host
