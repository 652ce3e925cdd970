#include "apple/e5rt.h"

#include "base/fail.h"

namespace milane::apple::e5rt {
namespace {

using H = void*;
using S = const char*;

constexpr std::uint64_t kEngineOnly = 4;  // With any other bit, it falls back to the CPU silently.

template <typename... Args>
struct Entry {
  std::int32_t (*address)(Args...);
  const char* name;
};

// Constructors take the place for their result first, and all other calls last.
struct Api {
  std::vector<std::string> missing;

  // Becomes an `Entry` of whatever types the member has.
  struct Found {
    void* address;
    const char* name;
    template <typename... Args>
    operator Entry<Args...>() const {  // NOLINT(*-explicit-constructor)
      return {reinterpret_cast<std::int32_t (*)(Args...)>(address), name};
    }
  };
  Found find(const char* name) {
    const std::string symbol = std::string("e5rt_") + name;
    void* address = find_symbol(Framework::espresso, symbol.c_str());
    if (address == nullptr) missing.push_back(symbol);
    return {address, name};
  }

  Entry<H*> config_create = find("e5_compiler_config_options_create");
  Entry<H, S> config_set_cache = find("e5_compiler_config_options_set_cache_bundle_location");
  Entry<H*> config_release = find("e5_compiler_config_options_release");
  Entry<H*, H> compiler_create = find("e5_compiler_create_with_config");
  Entry<H, S, H, H*> compile = find("e5_compiler_compile");
  Entry<H*> compiler_release = find("e5_compiler_release");
  Entry<H*> options_create = find("e5_compiler_options_create");
  Entry<H, std::uint64_t> options_set_devices =
      find("e5_compiler_options_set_compute_device_types_mask");
  Entry<H, int> options_set_force = find("e5_compiler_options_set_force_recompilation");
  Entry<H, S> options_set_segmenter = find("e5_compiler_options_set_segmenter");
  Entry<H*> options_release = find("e5_compiler_options_release");

  Entry<H*, S> library_create = find("program_library_create");
  Entry<H, S, H*> library_function = find("program_library_retain_program_function");
  Entry<H*> library_release = find("program_library_release");
  Entry<H*> function_release = find("program_function_release");

  Entry<H*, H> recipe_create =
      find("precompiled_compute_op_create_options_create_with_program_function");
  Entry<H, S> recipe_set_name = find("precompiled_compute_op_create_options_set_operation_name");
  Entry<H, int> recipe_set_allocate =
      find("precompiled_compute_op_create_options_set_allocate_intermediate_buffers");
  Entry<H*> recipe_release = find("precompiled_compute_op_create_options_release");
  Entry<H*, H> operation_create =
      find("execution_stream_operation_create_precompiled_compute_operation_with_options");
  Entry<H, S, H*> input_port = find("execution_stream_operation_retain_input_port");
  Entry<H, S, H*> output_port = find("execution_stream_operation_retain_output_port");
  Entry<H*> operation_release = find("execution_stream_operation_release");
  Entry<H, H> port_bind = find("io_port_bind_buffer_object");
  Entry<H*> port_release = find("io_port_release");

  Entry<H*, std::size_t, std::uint32_t> buffer_allocate = find("buffer_object_alloc");
  Entry<H*, H> buffer_from_surface = find("buffer_object_create_from_iosurface");
  Entry<H*> buffer_release = find("buffer_object_release");

  Entry<H*> stream_create = find("execution_stream_create");
  Entry<H, H> stream_encode = find("execution_stream_encode_operation");
  Entry<H> stream_execute = find("execution_stream_execute_sync");
  Entry<H*> stream_release = find("execution_stream_release");

  S (*last_error)() = find_function<S()>(Framework::espresso, "e5rt_get_last_error_message");
};

const Api& api() {
  static const Api functions;
  return functions;
}

// The runtime is C++ and Objective-C inside, and lets exceptions of both out.
template <typename... Params, typename... Args>
void call(const Entry<Params...>& entry, Args... args) {
  if (entry.address == nullptr) fail_device("this system has no function e5rt_{}", entry.name);
  const Pool pool;
  std::int32_t status = 0;
  try {
    status = entry.address(args...);
  } catch (...) {
    fail_device("e5rt_{} raised an exception; run `milane doctor`", entry.name);
  }
  if (status == 0) return;
  const char* text = api().last_error != nullptr ? api().last_error() : nullptr;
  throw Failure(std::string(kDomain), status,
                text != nullptr && *text != 0 ? text : fmt::format("{} gave no error", entry.name));
}

template <typename... Params, typename... Args>
Handle create(const Entry<Params...>& entry, const Entry<H*>& release, Args... args) {
  H object = nullptr;
  call(entry, &object, args...);
  return {object, release.address};
}

template <typename... Params, typename... Args>
Handle obtain(const Entry<Params...>& entry, const Entry<H*>& release, Args... args) {
  H object = nullptr;
  call(entry, args..., &object);
  return {object, release.address};
}

}  // namespace

std::vector<std::string> missing_functions() { return api().missing; }

Handle::~Handle() {
  if (object_ == nullptr || release_ == nullptr) return;
  try {
    const Pool pool;
    release_(&object_);
  } catch (...) {  // NOLINT(bugprone-empty-catch): a destructor has nobody to tell.
  }
}

Function::Function(Handle library)
    : library_(std::move(library)),
      function_(obtain(api().library_function, api().function_release, library_.get(), "main")) {}

Function Function::compile(const fs::path& text, const fs::path& bundles) {
  const Handle config = create(api().config_create, api().config_release);
  call(api().config_set_cache, config.get(), bundles.c_str());
  const Handle compiler = create(api().compiler_create, api().compiler_release, config.get());
  const Handle options = create(api().options_create, api().options_release);
  call(api().options_set_devices, options.get(), kEngineOnly);
  call(api().options_set_force, options.get(), 1);
  call(api().options_set_segmenter, options.get(), "graph");
  return Function(
      obtain(api().compile, api().library_release, compiler.get(), text.c_str(), options.get()));
}

Function Function::open(const fs::path& bundle) {
  return Function(create(api().library_create, api().library_release, bundle.c_str()));
}

Handle allocate_buffer(std::size_t bytes) {
  return create(api().buffer_allocate, api().buffer_release, bytes, std::uint32_t{0});
}

Handle buffer_of(const Surface& surface) {
  return create(api().buffer_from_surface, api().buffer_release, surface.reference());
}

Operation::Operation(const Function& function)
    : options_(create(api().recipe_create, api().recipe_release, function.get())) {
  call(api().recipe_set_name, options_.get(), "main");
  call(api().recipe_set_allocate, options_.get(), 1);
  operation_ = create(api().operation_create, api().operation_release, options_.get());
}

bool Operation::has_input(const std::string& name) const {
  return !attempt([&] { obtain(api().input_port, api().port_release, get(), name.c_str()); });
}

void Operation::bind_input(const std::string& name, Handle buffer) {
  bind(obtain(api().input_port, api().port_release, get(), name.c_str()), std::move(buffer));
}

void Operation::bind_output(const std::string& name, Handle buffer) {
  bind(obtain(api().output_port, api().port_release, get(), name.c_str()), std::move(buffer));
}

void Operation::bind(Handle port, Handle buffer) {
  call(api().port_bind, port.get(), buffer.get());
  ports_and_buffers_.push_back(std::move(buffer));
  ports_and_buffers_.push_back(std::move(port));
}

Stream::Stream(std::vector<Operation> operations)
    : operations_(std::move(operations)),
      stream_(create(api().stream_create, api().stream_release)) {
  for (const Operation& operation : operations_)
    call(api().stream_encode, stream_.get(), operation.get());
}

void Stream::execute() const { call(api().stream_execute, stream_.get()); }

}  // namespace milane::apple::e5rt
