#pragma once

#include <span>

#include "base/file.h"
#include "milane/model.h"

namespace milane::lab {

/// In Chrome's trace event format, which Perfetto opens.
void write_trace(const fs::path& path, std::span<const TraceEvent> events);

}  // namespace milane::lab
