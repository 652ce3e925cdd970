#include "runtime/session.h"

#include <algorithm>
#include <span>

#include "base/fail.h"
#include "runtime/ports.h"
#include "transforms/specialize.h"

namespace milane::runtime {
namespace {

// Each holds its working memory, and on the engine some of the process's few loaded programs.
constexpr std::size_t kKeptExecutables = 16;

void require_weights(const mil::Function& function) {
  for (const auto& value : function.values) {
    if (!value->constant || value->data() != nullptr) continue;
    fail("the program was loaded without the weight file of '{}', so it cannot run", value->name);
  }
}

bool has_static_types(const mil::Function& function) {
  return std::ranges::all_of(function.values,
                             [](const auto& value) { return value->type.is_static(); });
}

}  // namespace

Recipe recipe_for(const Program& program, std::shared_ptr<Device> device,
                  const ModelOptions& options) {
  const mil::FunctionPtr function = program.module().function(options.function);
  require_weights(*function);
  Recipe recipe{device->name(), mil::input_ports(*function), mil::output_ports(*function),
                mil::state_ports(*function), options.shapes};
  recipe.compile = [function, device = std::move(device), options](const NamedShapes& shapes,
                                                                   std::shared_ptr<Tally> tally) {
    const bool as_given = options.as_is || has_static_types(*function);
    return device->compile(as_given ? function : transforms::specialize(*function, shapes), options,
                           std::move(tally));
  };
  return recipe;
}

Executables::Executables(Recipe how) : recipe(std::move(how)) {
  for (const auto& [name, shape] : recipe.shapes) {
    require_shape(recipe.inputs[require_port(recipe.inputs, name, "input")], shape, "input");
  }
  // A refusal should come at load. A flexible model waits for its shapes, since it may make no
  // sense at the default ones.
  const bool shapes_are_known = std::ranges::all_of(recipe.inputs, [&](const Port& port) {
    return is_static(port.shape) || recipe.shapes.contains(port.name);
  });
  if (shapes_are_known) usual();
}

Shape Executables::usual_shape(const Port& input) const {
  if (is_static(input.shape)) return input.shape;
  const auto chosen = recipe.shapes.find(input.name);
  return chosen != recipe.shapes.end() ? chosen->second : transforms::default_shape(input);
}

std::vector<Shape> Executables::usual_shapes() const {
  std::vector<Shape> shapes;
  for (const Port& input : recipe.inputs) shapes.push_back(usual_shape(input));
  return shapes;
}

std::shared_ptr<Executable> Executables::for_shapes(const std::vector<Shape>& shapes) {
  if (const auto found = std::ranges::find(entries_, shapes, &Entry::shapes);
      found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
    return found->executable;
  }
  NamedShapes named;
  for (std::size_t i = 0; i < shapes.size(); ++i) named[recipe.inputs[i].name] = shapes[i];
  entries_.push_front({shapes, recipe.compile(named, tally)});
  if (entries_.size() > kKeptExecutables) entries_.pop_back();
  return entries_.front().executable;
}

std::shared_ptr<Executable> Executables::for_inputs(std::span<const Tensor> inputs) {
  if (!entries_.empty() &&
      std::ranges::equal(entries_.front().shapes, inputs, {}, {}, &Tensor::shape)) {
    return entries_.front().executable;
  }
  std::vector<Shape> shapes;
  for (const Tensor& input : inputs) shapes.push_back(input.shape());
  return for_shapes(shapes);
}

}  // namespace milane::runtime
