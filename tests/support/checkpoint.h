#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace milane::testing {

/// The `config.json` of a tiny "llama", "qwen2", "qwen3" or "gpt2" with odd sizes, three layers,
/// 131 tokens and 200 positions. `changes` is a JSON object whose fields replace those.
std::string tiny_config(std::string_view family, std::string_view changes = "{}");

/// Writes that config and seeded weights. The tokenizer has a token for each ASCII character, with
/// its code as id, and "<s>" and "</s>" as 128 and 129. The chat template writes "role: content\n".
void write_checkpoint(const std::filesystem::path& folder, const std::string& config);

}  // namespace milane::testing
