#pragma once

#include <memory>

#include "base/thread_pool.h"
#include "runtime/device.h"

namespace milane::devices {

/// For a function with control flow, lists, labels or shapes that depend on data. All that does not
/// depend on those, such as a classifier's network, is planned as usual. The interpreter runs the
/// rest, and hands its products and convolutions to the vector kernels one at a time.
std::unique_ptr<runtime::Executable> make_dynamic(const mil::FunctionPtr& function,
                                                  ThreadPool& pool,
                                                  std::shared_ptr<runtime::Tally> tally);

}  // namespace milane::devices
