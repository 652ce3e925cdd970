#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace milane::testing {

/// The root of the checkout, and of the build that this test is part of.
std::filesystem::path source_folder();
std::filesystem::path build_folder();

struct Outcome {
  int status = 0;  ///< 128 plus the signal, if one ended it.
  std::string out;
  std::string err;
};

/// Runs the built `milane` with `input` on stdin. `variables` are "NAME=value".
Outcome run_milane(const std::vector<std::string>& arguments,
                   const std::vector<std::string>& variables = {}, const std::string& input = {});

/// Sets an environment variable for as long as it lives.
class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::string& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  std::string name_;
  std::string before_;
};

}  // namespace milane::testing
