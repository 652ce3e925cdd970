#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "runtime/device.h"
#include "runtime/queue.h"

namespace milane::runtime {

/// A function on a device, whether it came as a program or was compiled earlier.
struct Recipe {
  std::string device;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Port> states;
  NamedShapes shapes;  ///< As in `ModelOptions`.
  /// Given a static shape for each input.
  std::function<std::unique_ptr<Executable>(const NamedShapes&, std::shared_ptr<Tally>)> compile;
};

/// The recipe for a function of `program` on `device`.
Recipe recipe_for(const Program& program, std::shared_ptr<Device> device,
                  const ModelOptions& options);

/// A recipe's executables, one for each set of input shapes in recent use.
class Executables {
 public:
  explicit Executables(Recipe how);

  const Recipe recipe;
  const std::shared_ptr<Tally> tally = std::make_shared<Tally>();
  /// Held for any use of an executable or its invocations, and for the calls below.
  std::mutex mutex;

  std::shared_ptr<Executable> for_shapes(const std::vector<Shape>& shapes);
  std::shared_ptr<Executable> for_inputs(std::span<const Tensor> inputs);
  std::shared_ptr<Executable> usual() { return for_shapes(usual_shapes()); }
  std::shared_ptr<Executable> latest() {
    return entries_.empty() ? usual() : entries_.front().executable;
  }

  /// The shape of an input unless a tensor or buffer says otherwise.
  Shape usual_shape(const Port& input) const;

 private:
  std::vector<Shape> usual_shapes() const;

  struct Entry {
    std::vector<Shape> shapes;
    std::shared_ptr<Executable> executable;
  };
  std::list<Entry> entries_;  // Most recently used first.
};

/// What a `Model` is. Queued requests hold only the executables, so the session can end with the
/// user's last handle, and wait for them there.
class Session {
 public:
  explicit Session(Recipe recipe) : executables(std::make_shared<Executables>(std::move(recipe))) {}

  const std::shared_ptr<Executables> executables;
  Queue queue;
};

}  // namespace milane::runtime
