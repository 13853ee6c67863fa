#include "run/job_recording.h"

#include <thread>

#include "checks/standing.h"
#include "checks/suspects.h"
#include "core/stopwatch.h"
#include "device/discovery.h"
#include "device/gpu_identity.h"
#include "ranks/identity.h"
#include "ranks/launch.h"
#include "run/provenance.h"

namespace lockstep::run {
namespace {

bool is_in_use(const std::filesystem::path& directory) {
  std::error_code absent;
  if (!std::filesystem::exists(directory / io::DirectoryLock::kFile, absent)) return false;
  try {
    const io::DirectoryLock taken(directory);
    return false;
  } catch (const io::DirectoryInUse&) {
    return true;
  }
}

}  // namespace

JobRecording::JobRecording(const std::filesystem::path& out, const std::string& program)
    : out_(out),
      launch_(ranks::own_launch()),
      directory_(std::in_place, ranks::result_directory(out, launch_)) {
  if (launch_) launch_->record = ranks::join_launch(out, *launch_, /*resume=*/false);
  Manifest request;
  request.format_version = kJobKind.format_version;
  request.job = {program};
  request.requested = {JobRecord::kItem};
  request.precision.compute = request.precision.tf32_requested = "";
  record_ = begin_record(std::move(request), launch_);
  record_.earlier_failures = directory_->earlier_failures();
  directory_->write_manifest(record_);
}

void JobRecording::save(const AuditRecord& step, const std::map<std::string, std::string>& files,
                        c10::Device device, bool ended) {
  if (!nvml_ || (!record_.on_gpu() && !device.is_cpu())) {
    const Card card = identify_card(device);
    name_device(device, card.name, record_);
    if (record_.device_name.empty()) record_.device_name = record_.machine.cpu;
    record_.device_requested = record_.device;
    nvml_ = std::make_unique<Nvml>(card.uuid);
    describe_gpu(*nvml_, record_.machine);
    if (record_.launch) record_.launch = ranks::confirm_launch(out_, *launch_);
  }
  record_.machine.ecc_after = nvml_->ecc_counts();
  record_.machine.memory_repairs = nvml_->memory_repairs();

  AuditRecord all = audit_;
  checks::merge_audit(all, step);
  if (ended) audit_ = all;
  Item item = {.name = JobRecord::kItem, .seconds = all.seconds};
  item.add(checks::check_of_job(std::move(all)));
  record_.items = {std::move(item)};
  if (ended) record_.complete = true;
  checks::clear_earlier_failures(record_);
  directory_->write_manifest(record_);

  // A later step's script must not replace the one that goes with the finding.
  for (const auto& file : files) {
    if (saved_files_.insert(file.first).second) directory_->write_audit(JobRecord::kItem, {file});
  }
}

void JobRecording::stop(const std::string& cause, const std::string& why) {
  StopRecord& stop = record_.stop.emplace();
  stop.cause = cause;
  stop.message = why;
  record_.complete = false;
  directory_->write_manifest(record_);
}

void JobRecording::wait_for_other_ranks(double most_seconds) {
  directory_.reset();
  const Stopwatch clock;
  if (!launch_) return;
  Launch other = *launch_;
  for (other.rank.rank = 0; other.rank.rank < other.rank.world_size; ++other.rank.rank) {
    while (is_in_use(ranks::result_directory(out_, other)) && clock.seconds() < most_seconds) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  }
}

}  // namespace lockstep::run
