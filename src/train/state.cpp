#include "train/state.h"

#include <array>

#include "base/fail.h"
#include "base/hash.h"
#include "base/json.h"
#include "formats/safetensors.h"
#include "nn/fields.h"

namespace milane::training {
namespace {

constexpr int kStateVersion = 1;
constexpr const char* kHeaderKey = "milane";
constexpr const char* kScalesName = "scales";

/// Each group of tensors, with what their names start with in the file.
template <typename State>
auto groups_of(State& state) {
  return std::array{std::pair{std::string("weights/"), &state.weights},
                    std::pair{std::string("first_moments/"), &state.optimizer.first_moments},
                    std::pair{std::string("second_moments/"), &state.optimizer.second_moments}};
}

std::string checksum_of(const NamedTensors& tensors, std::int64_t steps) {
  Hasher hasher;
  for (const auto& [name, tensor] : tensors) hasher.add(name).add(tensor.bytes());
  return hasher.add(steps).hex();
}

}  // namespace

void write_state(const std::filesystem::path& path, const TrainingState& state) {
  NamedTensors tensors{{kScalesName, state.scales}};
  for (const auto& [prefix, group] : groups_of(state))
    for (const auto& [name, tensor] : *group) tensors[prefix + name] = tensor;
  const Json header{{"format_version", kStateVersion},
                    {"steps", state.optimizer.steps},
                    {"fingerprint", state.fingerprint},
                    {"checksum", checksum_of(tensors, state.optimizer.steps)}};
  formats::write_safetensors(path, tensors, {{kHeaderKey, dump(header, -1)}});
}

TrainingState parse_state(const Tensor& file, std::string_view what) {
  formats::Safetensors stored = formats::parse_safetensors(file, what);
  if (!stored.metadata.contains(kHeaderKey)) fail("{} is not a training state", what);
  check_format_version(parse_json(stored.metadata[kHeaderKey], what), kStateVersion, what);
  const LargeJson json = parse_large_json(stored.metadata[kHeaderKey], what);
  const nn::Field header(json, std::string(what));

  TrainingState state{.fingerprint = header["fingerprint"].text()};
  state.optimizer.steps = header["steps"].integer(0, INT32_MAX);
  if (header["checksum"].text() != checksum_of(stored.tensors, state.optimizer.steps))
    fail("{} is damaged: its checksum does not match", what);
  state.scales = stored.tensors[kScalesName];
  for (const auto& [prefix, group] : groups_of(state)) {
    for (const auto& [name, tensor] : stored.tensors)
      if (name.starts_with(prefix)) (*group)[name.substr(prefix.size())] = tensor;
  }
  return state;
}

}  // namespace milane::training
