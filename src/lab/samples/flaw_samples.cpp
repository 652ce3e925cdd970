#include <cstring>
#include <span>
#include <vector>

#include "base/fail.h"
#include "formats/write.h"
#include "lab/samples/samples.h"

namespace milane::lab {
namespace {

using devices::ProgramSource;

void respell(ProgramSource& source, std::string_view from, std::string_view to) {
  const std::size_t at = source.text.find(from);
  if (at == std::string::npos) fail("its text has no '{}' to change", from);
  source.text.replace(at, from.size(), to);
}

void overwrite_first_record(ProgramSource& source, std::size_t field, std::uint32_t value) {
  constexpr std::size_t kFirstRecord = 64;
  Tensor& file = source.weights.at(std::string(formats::kWeightFile));
  file = file.clone();
  std::memcpy(file.mutable_bytes().data() + kFirstRecord + field, &value, sizeof value);
}

constexpr int kTooManyFiles = 17;

void scatter_over_files(ProgramSource& source) {
  const Tensor file = source.weights.at(std::string(formats::kWeightFile));
  source.weights.clear();
  for (int i = 0; i < kTooManyFiles; ++i) {
    const std::string path = fmt::format("weights/{}.bin", i);
    respell(source, formats::kWeightFile, path);
    source.weights[path] = file;
  }
}

Var two_activations(Sketch& b) { return b.unary("tanh", b.unary("relu", b.in({1, 32}))); }
Var one_weight(Sketch& b) { return b.sum_of_files(1); }

}  // namespace

std::span<const FlawSample> flaw_samples() {
  using P = ProgramSource&;
  static const std::vector<FlawSample> samples = {
      {"type-mismatch", two_activations, [](P p) { respell(p, "= tanh(", "= logical_not("); }},
      {"unknown-op", two_activations, [](P p) { respell(p, "= tanh(", "= rms_norm("); }},
      {"redefinition", two_activations,
       [](P p) { respell(p, "} -> (", "tensor<fp16, [1, 32]> y = tanh(x = x0);\n} -> ("); }},
      {"literal-syntax", [](Sketch& b) { return b.reduce("reduce_sum", b.in({4, 32}), {0}); },
       [](P p) { respell(p, "bool(true)", "true"); }},
      {"conv-groups",
       [](Sketch& b) {
         return b.op(
             "conv",
             {{"x", b.in({1, 8, 4, 32})}, {"weight", b.stored({8, 4, 1, 1})}, {"groups", 2}});
       },
       [](P p) { respell(p, "int32(2)", "int32(3)"); }},
      {"blob-offset", one_weight, [](P p) { respell(p, "uint64(64)", "uint64(128)"); }},
      {"blob-size-field", one_weight, [](P p) { overwrite_first_record(p, 8, 0x80000); }},
      {"blob-type-field", one_weight, [](P p) { overwrite_first_record(p, 4, 16); }},
      {"weight-file-count", [](Sketch& b) { return b.sum_of_files(kTooManyFiles); },
       scatter_over_files},
  };
  return samples;
}

}  // namespace milane::lab
