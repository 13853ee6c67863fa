#include "measure/peak.h"

namespace lockstep::measure {

void relate_to_peak(Speed& speed, Device& device, const std::string& precision) {
  speed.peak_precision = precision;
  speed.peak_flops = device.measure_peak(precision);  // other work may have held it down until now
  speed.share_of_peak = speed.flops_per_second / speed.peak_flops;
}

}  // namespace lockstep::measure
