#include <nlohmann/json.hpp>

#include "device/operator_log.h"
#include "measure/measure.h"

namespace lockstep::measure {
namespace {

constexpr int kTracedSteps = 3;
// The two tracks have clocks of their own, so they are shown as two processes.
constexpr int kDeviceTrack = 1;
constexpr int kHostTrack = 2;

const char* name_of(engine::Part part) {
  return part == engine::Part::kForward    ? "forward"
         : part == engine::Part::kBackward ? "backward"
                                           : "optimizer";
}

nlohmann::json track_name(int track, const std::string& name) {
  return {{"ph", "M"}, {"name", "process_name"}, {"pid", track}, {"args", {{"name", name}}}};
}

nlohmann::json span(int track, uint64_t thread, const std::string& name, const char* category,
                    double begin, double end) {
  // Whole nanoseconds, so that rounding cannot make neighbours overlap.
  const double from = std::round(begin * 1e9);
  return {{"ph", "X"},
          {"pid", track},
          {"tid", thread},
          {"name", name},
          {"cat", category},
          {"ts", from / 1e3},
          {"dur", (std::round(end * 1e9) - from) / 1e3}};
}

}  // namespace

std::string trace_steps(engine::Stepper& stepper, const Values& weights,
                        const std::string& model_name) {
  Device& device = stepper.device();
  const std::vector<engine::Engine::Segment>& segments = stepper.engine().segments();
  stepper.restart(weights);
  const auto timeline = device.timeline();
  const OperatorLog log;
  timeline->mark();
  for (int step = 0; step < kTracedSteps; ++step) {
    device.begin_range(model_name);
    stepper.feed_one();
    timeline->mark();
    for (const engine::Engine::Segment& segment : segments) {
      device.begin_range(name_of(segment.part) + (": " + segment.label));
      segment.run();
      device.end_range();
      timeline->mark();
    }
    device.end_range();
  }

  nlohmann::json events =
      nlohmann::json::array({track_name(kDeviceTrack, model_name + " on " + device.id().str())});
  const std::vector<double> seconds = timeline->intervals();
  auto interval = seconds.begin();
  double now = 0;
  const auto add = [&](const std::string& name, const char* category) {
    events.push_back(span(kDeviceTrack, 1, name, category, now, now + *interval));
    now += *interval++;
  };
  for (int step = 0; step < kTracedSteps; ++step) {
    add("batch", "batch");
    for (const engine::Engine::Segment& segment : segments) {
      const std::string part = name_of(segment.part);
      add(stepper.engine().fused() ? part + ": " + segment.label : part, name_of(segment.part));
    }
  }
  const std::vector<OperatorLog::Call> calls = log.calls();
  if (!calls.empty()) events.push_back(track_name(kHostTrack, "LibTorch's operators on the host"));
  for (const OperatorLog::Call& call : calls) {
    events.push_back(span(kHostTrack, call.thread, call.name, "operator", call.begin, call.end));
  }
  return nlohmann::json{{"traceEvents", events}}.dump(-1, ' ', false,
                                                      nlohmann::json::error_handler_t::replace);
}

}  // namespace lockstep::measure
