#include "compare/discovery.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "results/earlier_run.h"
#include "results/manifest_file.h"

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

bool is_model_folder(const fs::path& folder) {
  return !results::is_present(folder / results::kManifestFile) &&
         std::ranges::any_of(results::kModelFiles, [&](std::string_view file) {
           return results::is_present(folder / file);
         });
}

/// Also true of a run that has lost its manifest, or never got as far as writing one.
bool looks_like_run(const fs::path& folder, const std::vector<fs::path>& children,
                    bool inside_run) {
  const bool has_ranks = std::ranges::any_of(children, is_rank_folder);
  std::error_code unreadable;
  return results::is_present(folder / results::kManifestFile) || is_rank_folder(folder) ||
         (!inside_run && (std::ranges::any_of(children, is_model_folder) ||
                          (!has_ranks && results::is_present(folder / ".previous")) ||
                          fs::is_empty(folder, unreadable) || unreadable));
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by kMaxSearchDepth
void search(const fs::path& folder, int depth, bool inside_run, FoundRuns& found) {
  const std::vector<fs::path> children = subfolders(folder);
  const bool is_run = looks_like_run(folder, children, inside_run);
  const size_t runs_before = found.paths.size();
  const size_t unexplained_before = found.unexplained.size();
  if (is_run) {
    found.paths.push_back(folder.string());
  }
  // A run must not hide others that were written below it.
  for (const fs::path& child : children) {
    if (depth < kMaxSearchDepth && !(is_run && is_model_folder(child))) {
      search(child, depth + 1, inside_run || is_run, found);
    }
  }
  if (found.paths.size() == runs_before) {
    found.unexplained.resize(unexplained_before);
    found.unexplained.push_back(folder.string());
  }
}

}  // namespace

FoundRuns find_runs(const std::string& argument) {
  FoundRuns found;
  std::error_code unreadable;
  if (fs::is_directory(argument, unreadable)) {
    search(argument, 0, /*inside_run=*/false, found);
  }
  if (found.paths.empty()) {
    return {.paths = {argument}};
  }
  found.fleet = found.paths != std::vector{argument};
  return found;
}

}  // namespace lockstep::compare
