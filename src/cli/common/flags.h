#pragma once

#include <CLI/CLI.hpp>
#include <functional>

#include "cli/common/values.h"
#include "core/text.h"
#include "lockstep/error.h"
#include "lockstep/run.h"

namespace lockstep::cli {

/// Declares flags in groups, with one wording of mistakes.
class Flags {
 public:
  Flags(const std::string& program, const char* description, const char* footer);

  /// False after `--help` or `--version`, which it answers itself. Throws `Error` on bad usage.
  bool parse(int argc, char** argv);

  bool given(const std::string& flag) const { return app_.count(flag) > 0; }

  void start_group(const char* title) { group_ = title; }
  /// With `--out` and `--keep`.
  void start_results_group(RunSettings& run);
  /// With `--device`, `--threads` and `--share-gpus`.
  void start_device_group(RunSettings& run);

  CLI::Option* value(const std::string& flag, const std::string& kind, const char* help,
                     const std::function<void(const std::string&)>& take) {
    // As in Python's argparse, a repeated flag overrides the earlier one.
    return app_.add_option_function<std::string>(flag, take, help)
        ->type_name(kind)
        ->group(group_)
        ->take_last();
  }

  CLI::Option* path(const std::string& flag, const char* kind, const char* help,
                    std::filesystem::path& target) {
    return value(flag, kind, help, [flag, &target](const std::string& text) {
      // CLI11 takes the next word even if it is a flag.
      if (text.empty() || text.starts_with("--")) throw Error(flag + " needs a path");
      target = text;
    });
  }

  template <typename Integer>
  CLI::Option* integer(const std::string& flag, const char* help, Integer& target, int64_t least,
                       int64_t most) {
    return value(flag, "N", help,
                 [&target](const std::string& text) {
                   target = static_cast<Integer>(std::stoll(text));
                 })
        ->transform(whole_number(flag, least, most));
  }

  template <typename Seconds>
  CLI::Option* time(const std::string& flag, const char* help, Seconds& target) {
    return value(flag, "TIME", help,
                 [&target](const std::string& text) { target = std::stod(text); })
        ->transform(seconds(flag));
  }

  /// `choices` are in the order of the enumeration.
  template <typename Enumeration>
  void choice(const std::string& flag, const char* help, Enumeration& target,
              const std::vector<std::string>& choices) {
    value(flag, join(choices, "|"), help, [=, &target](const std::string& text) {
      target = static_cast<Enumeration>(std::ranges::find(choices, text) - choices.begin());
    })->transform(one_of(flag, choices));
  }

  void on_or_off(const std::string& flag, const char* help, bool& target) {
    value(flag, "on|off", help, [&target](const std::string& text) {
      target = text == "on";
    })->transform(one_of(flag, {"on", "off"}));
  }

  CLI::Option* set(const std::string& flag, const char* help, bool& target, bool to = true) {
    return app_
        .add_flag_callback(
            flag, [&target, to] { target = to; }, help)
        ->group(group_)
        ->disable_flag_override();
  }

 private:
  CLI::App app_;
  std::string group_;
};

}  // namespace lockstep::cli
