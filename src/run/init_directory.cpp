// The head is written first. So a model's file is never without its head, and a head without its
// model is the work of a process that is still writing or was killed.

#include "run/init_directory.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "checkpoint/checkpoint.h"
#include "lockstep/error.h"
#include "results/earlier_run.h"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;

void write_unless_present(const fs::path& file, const TensorDict& tensors) {
  // Not named by the process's number, which processes on other hosts may share.
  std::random_device random;
  const fs::path draft =
      file.parent_path() /
      fmt::format("{}.{:08x}{:08x}.draft", file.filename().string(), random(), random());
  checkpoint::write_tensors(draft, tensors);
  std::error_code error;
  fs::create_hard_link(draft, file, error);  // unlike a rename, this fails if the file exists
  if (error && !results::is_present(file))
    fs::rename(draft, file, error);  // a file system without links
  std::error_code ignored;
  fs::remove(draft, ignored);
  if (!results::is_present(file))
    throw Error("cannot write " + file.string() + ": " + error.message());
}

}  // namespace

InitDirectory::InitDirectory(fs::path path, const TrainingSettings& settings)
    : path_(std::move(path)), seed_(settings.seed), t_len_(settings.t_len) {}

fs::path InitDirectory::model_file(const ModelDefinition& model) const {
  return path_ / (model.name + ".pt");
}

fs::path InitDirectory::head_file(const ModelDefinition& model) const {
  return path_ / (model.name + ".head.pt");
}

void InitDirectory::check_head_is_the_seeds(const ModelDefinition& model) const {
  const std::string found = weights_sha256({{}, checkpoint::read_tensors(head_file(model))});
  if (found != weights_sha256({{}, starting_weights(model, seed_).head}) &&
      !results::is_present(model_file(model))) {
    throw Error(fmt::format("--init: {} is there without {}. Supply both files, or neither",
                            head_file(model).string(), model_file(model).filename().string()));
  }
}

std::optional<Weights> InitDirectory::load(const ModelDefinition& model) const {
  if (!results::is_present(model_file(model))) {
    if (results::is_present(head_file(model))) check_head_is_the_seeds(model);
    return std::nullopt;
  }
  if (!results::is_present(head_file(model))) {
    throw Error(fmt::format("--init: {} is there without {}. Supply both files, or neither",
                            model_file(model).string(), head_file(model).filename().string()));
  }
  Weights weights = {checkpoint::read_tensors(model_file(model)),
                     checkpoint::read_tensors(head_file(model))};
  try {
    check_weights(model, weights, t_len_);
  } catch (const Error& error) {
    throw Error(fmt::format("--init: {} and its head cannot start {}: {}",
                            model_file(model).string(), model.name, error.what()));
  }
  return weights;
}

void InitDirectory::check_writable() const {
  fs::path existing = fs::absolute(path_);
  while (!results::is_present(existing)) existing = existing.parent_path();
  std::error_code ignored;
  if (!fs::is_directory(existing, ignored)) {
    throw Error("--init: " + existing.string() + " is not a directory");
  }
  if (::access(existing.c_str(), W_OK | X_OK) != 0) {
    const std::string cause = std::generic_category().message(errno);
    throw Error(
        fmt::format("--init: {} lacks some starting weights, and they cannot be written: {}",
                    path_.string(), cause));
  }
}

void InitDirectory::write(const ModelDefinition& model) const {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) throw Error("cannot create the directory " + path_.string() + ": " + error.message());
  const Weights weights = starting_weights(model, seed_);
  write_unless_present(head_file(model), weights.head);
  check_head_is_the_seeds(model);  // a process with another seed must not complete this pair
  write_unless_present(model_file(model), weights.model);
}

}  // namespace lockstep::run
