#pragma once

#include <memory>

#include "base/thread_pool.h"
#include "runtime/device.h"

namespace milane::devices {

/// Whether memory can be laid out for `value` before a run: a tensor or a state of static shape,
/// with elements of whole bytes.
bool can_plan(const mil::Value& value);
/// The same for all that `op` computes. It has no blocks.
bool can_plan(const mil::Op& op);

/// Fuses, packs and lays out a function whose ports and ops can all be planned.
std::unique_ptr<runtime::Executable> make_planned(const mil::FunctionPtr& function,
                                                  ThreadPool& pool,
                                                  std::shared_ptr<runtime::Tally> tally);

}  // namespace milane::devices
