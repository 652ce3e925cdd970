#pragma once

// Sharing buffers with Apple's frameworks. Handles are `void*`, so that no Apple header is needed:
// cast with `(__bridge id<MTLBuffer>)` and the like.

#include <memory>
#include <string>
#include <vector>

#include "milane/buffer.h"
#include "milane/export.h"

namespace milane {

/// A buffer in the caller's `IOSurfaceRef`, which it retains. The engine uses it with no copy if
/// `layout` is that of `Model::make_buffer` for the port.
MILANE_API Buffer wrap_io_surface(void* surface, Layout layout);

/// The buffer's `IOSurfaceRef`, which lives as long as its storage. Null if it is plain memory, or
/// a state, which moves between two surfaces.
MILANE_API void* io_surface_of(const Buffer& buffer);

/// A buffer of `ane` as Metal sees it: the same memory. Order the work on the host: let the engine
/// end before the GPU starts, and the reverse. Copies share it.
class MILANE_API MetalBuffer {
 public:
  /// `device` is an `id<MTLDevice>`, or null for the machine's first.
  explicit MetalBuffer(const Buffer& buffer, void* device = nullptr);
  /// The `id<MTLBuffer>`. Keep this object alive until the GPU has done with it.
  void* get() const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

/// How to start the `milane` command, which tests drivers and compiles in child processes. Needed
/// only where it is not installed beside the library, as in an app bundle.
MILANE_API void set_helper_command(std::vector<std::string> command);

}  // namespace milane
