// The audit as C functions, which lockstep/_audit.py calls through ctypes. They use no header of
// Python's, so one build serves every version of it.
//
// Each returns a JSON object, which lasts until the thread's next call. A failure gives
// {"error": MESSAGE}.

#include <filesystem>
#include <memory>
#include <utility>

#include "io/atomic_file.h"
#include "io/json_text.h"
#include "lockstep/audit.h"
#include "lockstep/error.h"
#include "report/audit_report.h"
#include "results/record_fields.h"

namespace lockstep::python {
namespace {

using Json = io::OrderedJson;

thread_local std::unique_ptr<Audit> running;
thread_local std::map<std::string, std::string> reproducers;  // of the last audit, until saved

const char* answer(const auto& work) {
  thread_local std::string text;
  try {
    text = io::json_text(work());
  } catch (const std::exception& error) {
    text = io::json_text({{"error", error.what()}});
  }
  return text.c_str();
}

Json json_of(const AuditRecord& record) {
  Json operators = Json::array();
  for (const OperatorRecord& audited : record.operators) {
    Json& fields = operators.emplace_back();
    results::visit_fields(audited,
                          [&](const char* key, const auto& value) { fields[key] = value; });
  }
  return {{"passed", record.passed && record.gaps.empty()},
          {"gaps", record.gaps},
          {"first_not_finite", record.first_not_finite},
          {"seconds", record.seconds},
          {"findings", record.findings},
          {"operators", operators},
          {"text", report::audit_report(record)}};
}

}  // namespace

extern "C" const char* lockstep_audit_begin(int sample) {
  return answer([&] {
    running =
        std::make_unique<Audit>(sample != 0 ? Audit::Coverage::kSample : Audit::Coverage::kWhole);
    return Json::object();
  });
}

extern "C" const char* lockstep_audit_enter_layer(const char* name) {
  return answer([&] {
    if (running) running->enter_layer(name);
    return Json::object();
  });
}

/// `gaps` is a JSON list of those that only Python can see.
extern "C" const char* lockstep_audit_end(const char* gaps) {
  return answer([&] {
    const std::unique_ptr<Audit> audit = std::move(running);
    if (!audit) throw Error("an audit must end on the thread that began it");
    reproducers = audit->reproducers();
    AuditRecord record = audit->record();
    for (const Json& gap : Json::parse(gaps)) record.gaps.push_back(gap);
    return json_of(record);
  });
}

extern "C" const char* lockstep_audit_save_reproducers(const char* folder) {
  return answer([&] {
    Json scripts = Json::array();
    for (const auto& [name, bytes] : std::exchange(reproducers, {})) {
      const std::filesystem::path path = std::filesystem::path(folder) / name;
      std::filesystem::create_directories(path.parent_path());
      io::write_file_atomically(path, bytes);
      if (name.ends_with(".py")) scripts.push_back(name);
    }
    return Json{{"scripts", scripts}};
  });
}

}  // namespace lockstep::python
