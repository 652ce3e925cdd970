#pragma once

#include <exception>
#include <string_view>

namespace milane {

/// What an exception of the JSON library says, without its tag, and short enough for a message.
inline std::string_view json_fault(const std::exception& error) {
  const std::string_view message = error.what();
  const std::size_t tag = message.find("] ");
  return message.substr(tag == std::string_view::npos ? 0 : tag + 2, 300);
}

}  // namespace milane
