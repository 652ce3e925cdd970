#include "devices/cpu/cpu.h"

#include <algorithm>

#include "devices/cpu/dynamic.h"
#include "devices/cpu/planned.h"
#include "transforms/fold.h"
#include "transforms/simplify.h"

namespace milane::devices {
namespace {

bool can_plan_all(const mil::Block& body) {
  const auto plannable = [](const auto* part) { return can_plan(*part); };
  return std::ranges::all_of(body.inputs, plannable) && std::ranges::all_of(body.ops, plannable) &&
         std::ranges::all_of(body.outputs, plannable);
}

class CpuDevice final : public runtime::Device {
 public:
  std::string name() const override { return "cpu"; }

  std::unique_ptr<runtime::Executable> compile(mil::FunctionPtr function,
                                               const ModelOptions& options,
                                               std::shared_ptr<runtime::Tally> tally) override {
    ThreadPool& pool = ThreadPool::shared(options.threads);
    function = transforms::simplify(*transforms::fold(*function));
    return can_plan_all(function->body) ? make_planned(function, pool, std::move(tally))
                                        : make_dynamic(function, pool, std::move(tally));
  }
};

}  // namespace

std::shared_ptr<runtime::Device> make_cpu_device() { return std::make_shared<CpuDevice>(); }

}  // namespace milane::devices
