#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "mil/ir.h"
#include "milane/port.h"

namespace milane::lab {

/// Reads what `--input` names: "X.npz", "NAME=X.npy", "NAME=X.png", or a bare .npy or image for a
/// model with one input. The tensors are as the files hold them: `Model::predict` converts them,
/// and reports one that is missing, extra or misshapen.
NamedTensors read_inputs(const std::vector<std::string>& specs, const std::vector<Port>& ports);

/// Throws if writing `output` would replace one of `sources`, each a path or as `--input` names
/// one.
void protect_sources(const std::filesystem::path& output, const std::vector<std::string>& sources);

/// Made-up inputs of each port's type and default shape: normal floats, pixels for an image, masks
/// that hide nothing, positions that count up. With `function`, indices span their table, and
/// what goes into a logarithm is positive.
NamedTensors seeded_inputs(const std::vector<Port>& ports, const mil::Function* function = nullptr,
                           std::uint64_t seed = 0);

}  // namespace milane::lab
