#include "fuzz/targets.h"

#include <array>

#include "base/fail.h"
#include "formats/compiled/e5.h"
#include "formats/compiled/program.h"
#include "formats/numpy.h"
#include "formats/read.h"
#include "formats/safetensors.h"
#include "fuzz/seeds.h"
#include "lab/inputs.h"
#include "milane/model.h"
#include "nn/jinja/template.h"
#include "nn/text/tokenizer.h"

namespace milane::testing {
namespace {

/// Keeps each input cheap, so that slowness or a large allocation is a finding.
class LowLimit {
 public:
  LowLimit(Limit which, std::uint64_t value) : which_(which), before_(limit(which)) {
    set_limit(which, value);
  }
  LowLimit(const LowLimit&) = delete;
  LowLimit& operator=(const LowLimit&) = delete;
  ~LowLimit() { set_limit(which_, before_); }

 private:
  Limit which_;
  std::uint64_t before_;
};

Tensor as_file(std::string_view bytes) {
  return Tensor::from_bytes(DType::uint8, {std::ssize(bytes)}, as_bytes(bytes));
}

void fuzz_mil(std::string_view bytes) { Program::parse(bytes).text(); }

void fuzz_blob(std::string_view bytes) {
  constexpr std::string_view kReader = R"(program(1.3) { func main<ios18>() {
    tensor<fp16, [2, 3]> a = const()[val = tensor<fp16, [2, 3]>(
        BLOBFILE(path = string("@model_path/w"), offset = uint64(64)))];
    tensor<uint4, [5]> b = const()[val = tensor<uint4, [5]>(
        BLOBFILE(path = string("@model_path/w"), offset = uint64(192)))];
    tensor<fp16, [5]> c = constexpr_blockwise_shift_scale(data = b, scale = tensor<fp16, [1]>([2]));
  } -> (a, c); })";
  Model(Program::parse(kReader, {{"w", as_file(bytes)}}), {.device = "cpu"}).predict({});
}

void fuzz_protobuf(std::string_view bytes) {
  formats::read_ml_program(bytes, {}, {.require_weights = false}).program().text();
}

void fuzz_npy(std::string_view bytes) { formats::parse_npy(as_bytes(bytes)); }

void fuzz_npz(std::string_view bytes) { formats::parse_npz(as_bytes(bytes)); }

void fuzz_safetensors(std::string_view bytes) {
  for (const auto& [name, tensor] : formats::parse_safetensors(as_file(bytes), "a file").tensors)
    tensor.clone();
}

[[maybe_unused]] void fuzz_tokenizer(std::string_view bytes) {
  const nn::Tokenizer tokenizer = nn::Tokenizer::parse(bytes, "a file");
  tokenizer.decode(tokenizer.encode("ab a <s>  abb 12 é\n"));
}

void fuzz_template(std::string_view bytes) {
  using nn::jinja::Value;
  const Value message =
      Value::dictionary({{"role", Value::string("user")}, {"content", Value::string(" a é b")}});
  nn::jinja::render(bytes, Value::dictionary({{"messages", Value::list({message, message})}}));
}

/// For the decoders that return their fault with what they could read.
template <auto Decode>
void fuzz_decoder(std::string_view bytes) {
  if (const auto stop = Decode(as_bytes(bytes)).stop) throw formats::DecodeError(*stop);
}

void fuzz_run(std::string_view bytes) {
  const Program program = Program::parse(bytes);
  for (const std::string& function : program.functions()) {
    const NamedTensors inputs = lab::seeded_inputs(program.inputs(function));
    for (const char* device : {"cpu", "sim:m1"}) {
      const Model model(program,
                        {.device = device, .function = function, .threads = 1, .cache = false});
      model.predict(inputs, model.make_state());
    }
  }
}

}  // namespace

bool FuzzTarget::accepts(std::string_view bytes) const {
  const std::array<LowLimit, 4> limits{{{Limit::ops, 5000},
                                        {Limit::tensor_bytes, 1 << 18},
                                        {Limit::archive_bytes, 1 << 20},
                                        {Limit::loop_iterations, 100}}};
  // An exact copy, so that a sanitizer sees a read past the end.
  const std::vector<char> copy(bytes.begin(), bytes.end());
  try {
    read({copy.data(), copy.size()});
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::span<const FuzzTarget> fuzz_targets() {
  static constexpr auto kTargets = std::to_array<FuzzTarget>({
      {"mil", fuzz_mil, mil_seeds},
      {"blob", fuzz_blob, blob_seeds},
      {"protobuf", fuzz_protobuf, protobuf_seeds},
      {"npy", fuzz_npy, npy_seeds},
      {"npz", fuzz_npz, npz_seeds},
      {"safetensors", fuzz_safetensors, safetensors_seeds},
#ifdef MILANE_WITH_TEXT
      {"tokenizer", fuzz_tokenizer, tokenizer_seeds},
#endif
      {"template", fuzz_template, template_seeds},
      {"hwx", fuzz_decoder<formats::decode_hwx>, hwx_seeds},
      {"ane", fuzz_decoder<formats::decode_ane>, ane_seeds},
      {"e5", fuzz_decoder<formats::decode_e5>, e5_seeds},
      {"run", fuzz_run, mil_seeds},
  });
  return kTargets;
}

}  // namespace milane::testing
