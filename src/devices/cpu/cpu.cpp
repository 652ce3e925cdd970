#include "devices/cpu/cpu.h"

#include "devices/cpu/interpreted.h"

namespace milane::devices {
namespace {

class CpuDevice final : public runtime::Device {
 public:
  std::string name() const override { return "cpu"; }

  std::unique_ptr<runtime::Executable> compile(mil::FunctionPtr function, const ModelOptions&,
                                               std::shared_ptr<runtime::Tally> tally) override {
    return make_interpreted(std::move(function), std::move(tally));
  }
};

}  // namespace

std::shared_ptr<runtime::Device> make_cpu_device() { return std::make_shared<CpuDevice>(); }

}  // namespace milane::devices
