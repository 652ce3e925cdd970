#include "devices/ane/route.h"

#include "base/fail.h"
#include "base/hash.h"

namespace milane::devices::ane {

std::unique_ptr<Route> make_route(std::string_view name) {
  if (name == "in-memory") return make_in_memory_route();
  if (name == "client") return make_client_route();
  if (name == "e5rt") return make_e5rt_route();
  fail("there is no driver '{}'; there are in-memory, client and e5rt", name);
}

void add_surfaces(std::span<const DriverPort> ports, std::span<const Buffer> buffers,
                  std::vector<Buffer>& bound) {
  if (buffers.size() != ports.size())
    fail_device("{} ports were given {} buffers", ports.size(), buffers.size());
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const apple::Surface* surface = apple::Surface::of(buffers[i]);
    if (surface == nullptr || surface->size() < ports[i].layout.bytes) {
      fail_device("the port '{}' needs an IOSurface of {} bytes", ports[i].name,
                  ports[i].layout.bytes);
    }
    bound.push_back(buffers[i]);
  }
}

void require_unmapped(std::span<const Buffer> surfaces) {
  for (const Buffer& buffer : surfaces) {
    if (!static_cast<const apple::Surface&>(*buffer.storage()).is_locked()) continue;
    fail("a bound buffer is still mapped; release its mapping before the engine runs");
  }
}

std::string digest_of(const ProgramSource& source) {
  Hasher digest;
  digest.add(source.text);
  for (const auto& [path, data] : source.weights) digest.add(path).add(data.bytes());
  return digest.hex();
}

}  // namespace milane::devices::ane
