#include "compare/discovery.h"

#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "core/text.h"
#include "results/earlier_run.h"
#include "results/manifest.h"

namespace lockstep::compare {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxSearchDepth = 3;  // job/host/rank-0

/// Without hidden ones such as `.previous`. Shorter names first, so rank-2 precedes rank-10.
std::vector<fs::path> subfolders(const fs::path& directory) {
  std::set<std::pair<size_t, std::string>> names;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    std::error_code dangling;  // a link to a run that has gone is worth reporting
    if (!name.starts_with('.') && (entry->is_directory(dangling) || dangling)) {
      names.emplace(name.size(), name);
    }
  }
  std::vector<fs::path> folders;
  folders.reserve(names.size());
  for (const auto& [length, name] : names) {
    folders.push_back(directory / name);
  }
  return folders;
}

bool is_rank_folder(const fs::path& folder) {
  return folder.filename().string().starts_with("rank-");
}

/// Also true of a run that has lost its manifest, or never got as far as writing one.
bool looks_like_run(const fs::path& folder, const std::vector<fs::path>& children) {
  bool has_ranks = false;
  bool has_models = false;
  for (const fs::path& child : children) {
    has_ranks = has_ranks || is_rank_folder(child);
    has_models = has_models || results::is_present(child / results::kMetricsFile);
  }
  std::error_code unreadable;
  return results::is_present(folder / results::kManifestFile) || is_rank_folder(folder) ||
         has_models || (!has_ranks && results::is_present(folder / ".previous")) ||
         fs::is_empty(folder, unreadable) || unreadable;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by kMaxSearchDepth
void search(const fs::path& folder, int depth, std::vector<std::string>& runs,
            std::vector<std::string>& ignored) {
  const std::vector<fs::path> children = subfolders(folder);
  const bool is_run = looks_like_run(folder, children);
  const size_t runs_before = runs.size();
  const size_t ignored_before = ignored.size();
  if (is_run) {
    runs.push_back(folder.string());
  }
  // An earlier plain run in the same directory must not hide a launcher's ranks.
  for (const fs::path& child : children) {
    if (depth < kMaxSearchDepth && (!is_run || is_rank_folder(child))) {
      search(child, depth + 1, runs, ignored);
    }
  }
  if (runs.size() == runs_before) {
    ignored.resize(ignored_before);
    ignored.push_back(folder.string());
  }
}

fs::path identity_of(const fs::path& run) {
  std::error_code ignored;
  const fs::path file = results::manifest_file_of(run);
  const fs::path resolved = fs::weakly_canonical(file, ignored);
  return resolved.empty() ? file : resolved;
}

/// In a fleet, a run that counted twice could make a majority. A pair is only warned of.
void handle_repeats(FoundRuns& found) {
  std::map<fs::path, std::string> first_named;
  std::vector<std::string> distinct;
  for (const std::string& path : found.paths) {
    const auto [first, is_new] = first_named.emplace(identity_of(path), path);
    if (is_new) {
      distinct.push_back(path);
    } else if (found.fleet) {
      found.warnings.push_back(path + " is the same run as " + first->second + ", and counts once");
    } else {
      found.warnings.emplace_back(
          "both sides are the same directory: comparing a run with itself proves nothing");
    }
  }
  if (found.fleet) {
    found.paths = std::move(distinct);
  }
}

}  // namespace

FoundRuns find_runs(const std::vector<std::string>& arguments) {
  FoundRuns found;
  found.fleet = arguments.size() > 2;
  for (const std::string& argument : arguments) {
    std::vector<std::string> runs;
    std::vector<std::string> ignored;
    std::error_code unreadable;
    if (fs::is_directory(argument, unreadable)) {
      search(argument, 0, runs, ignored);
    }
    if (runs.empty()) {
      runs = {argument};
    } else if (!ignored.empty()) {
      found.warnings.push_back("no run was found in " + join(ignored, ", ", 10));
    }
    found.fleet = found.fleet || runs != std::vector{argument};
    found.paths.insert(found.paths.end(), runs.begin(), runs.end());
  }
  handle_repeats(found);
  return found;
}

}  // namespace lockstep::compare
