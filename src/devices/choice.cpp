#include "devices/choice.h"

#include "milane/builder.h"
#include "milane/model.h"

std::string milane::devices::chosen_device(const std::string& name) {
  Builder b;
  const Var y = b.unary("relu", b.input("x", DType::fp16, {1, 32}));
  return Model(b.build({{"y", y}}), {.device = name}).device();
}
