#include "cli/common/flags.h"

#include "cli/parse_arguments.h"
#include "core/suggestion.h"
#include "core/version.h"
#include "device/device_name.h"

namespace lockstep::cli {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kMostKept = 1'000'000;

/// CLI11's own would add "Excludes: ..." to a flag, and push its help onto the next line.
class HelpFormatter final : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_expected_max() > 0 ? " " + option->get_type_name() : "";
  }
};

void refuse_unknown_words(const CLI::App& app) {
  const std::vector<std::string> words = app.remaining();
  if (words.empty()) return;
  const std::string& word = words.front();
  if (!word.starts_with('-')) {
    throw Error("'" + word + "' belongs to no flag; quote a value that has spaces, or see --help");
  }
  std::vector<std::string> flags;
  for (const CLI::Option* option : app.get_options()) flags.push_back(option->get_name());
  const std::string flag = word.substr(0, word.find('='));
  throw Error("there is no flag " + flag + "; " +
              (close_names(flag, flags).empty() ? "see --help" : suggest(flag, flags)));
}

}  // namespace

Flags::Flags(const std::string& program, const char* description, const char* footer)
    : app_(description, program) {
  const BuildRecord build = build_record();
  app_.set_version_flag("--version", "Lockstep " + program + " " + build.version + " (" +
                                         build.git_commit + "), numerics_version " +
                                         std::to_string(kNumericsVersion));
  app_.footer(footer);
  app_.allow_extras();
  app_.formatter(std::make_shared<HelpFormatter>());
  app_.get_formatter()->column_width(34);
}

bool Flags::parse(int argc, char** argv) {
  if (!parse_arguments(app_, argc, argv)) return false;
  refuse_unknown_words(app_);
  return true;
}

void Flags::start_results_group(RunSettings& run) {
  start_group("Results");
  path("--out", "DIR", "Required. An earlier run there moves to DIR/.previous", run.out);
  value("--keep", "N", "Keep only N runs in DIR/.previous. Default: all",
        [&](const std::string& text) { run.keep = std::stoi(text); })
      ->transform(whole_number("--keep", 0, kMostKept));
}

void Flags::start_device_group(RunSettings& run) {
  DeviceSettings& device = run.device;
  start_group("Device");
  value("--device", "NAME", "cuda, cuda:N, mps, xpu, xpu:N or cpu. Default: the best present",
        [&](const std::string& text) {
          parse_device_name(text);
          device.name = text;
        });
  integer("--threads", "On the CPU. Default: one for each core", device.threads, 1, kMostThreads);
  set("--share-gpus", "Let the ranks of a launcher share a card", run.share_gpus);
}

}  // namespace lockstep::cli
