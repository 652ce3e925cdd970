#pragma once

#include <cstdint>
#include <vector>

#include "base/json.h"
#include "devices/engine/driver.h"

namespace milane::devices::ane {

/// The ports of one direction, each with the index that a request gives it.
struct ReportedPorts {
  std::vector<DriverPort> ports;
  std::vector<std::int64_t> symbols;
};

// From a loaded model's `modelAttributes`, for its first procedure. These throw `ErrorKind::device`
// for a layout that is not on record: any depth or interleave but 1, or strides that overlap.
ReportedPorts reported_inputs(const Json& attributes);
ReportedPorts reported_outputs(const Json& attributes);

}  // namespace milane::devices::ane
