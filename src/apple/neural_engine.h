#pragma once

// The two Objective-C routes to the engine, call for call. Policy lies above, in devices/ane.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "apple/foundation.h"
#include "apple/surface.h"
#include "milane/program.h"

namespace milane::apple {

/// Surfaces for one evaluation of the first procedure. It can be evaluated many times.
class Request {
 public:
  struct Port {
    const Surface* surface;
    std::int64_t symbol;  ///< The port's position in the program's array of symbols.
  };
  Request(std::span<const Port> inputs, std::span<const Port> outputs);
  Id get() const { return request_.get(); }

 private:
  Owned request_;
};

/// A program as Apple's service sees it. A call that the framework declines throws `Failure`.
/// Ending its life does not unload it.
class EngineModel {
 public:
  virtual ~EngineModel() = default;

  /// Where `compile` reads `model.mil` and the weights.
  virtual fs::path folder() const = 0;
  /// Whether the service has it from an earlier compile, in this process or another.
  virtual bool is_compiled() const = 0;
  virtual void compile() = 0;
  virtual void load() = 0;
  virtual void evaluate(const Request& request) = 0;
  /// May delete the folder.
  virtual void unload() = 0;
  /// `modelAttributes`, once it is loaded.
  virtual Json attributes() const = 0;
};

/// Through `_ANEInMemoryModel`, which chooses the folder.
std::unique_ptr<EngineModel> make_in_memory_model(std::string text, WeightFiles weights);
/// Through `_ANEClient`, which knows a program by its folder's path.
std::unique_ptr<EngineModel> make_client_model(const fs::path& folder);

/// Every private method that each route sends, to check before any is sent.
std::vector<const Message*> in_memory_messages();
std::vector<const Message*> client_messages();

}  // namespace milane::apple
