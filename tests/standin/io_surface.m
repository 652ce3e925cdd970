#include "io_surface.h"

#import <Foundation/NSDictionary.h>
#import <Foundation/NSString.h>
#import <Foundation/NSValue.h>
#include <sys/mman.h>

#include "core.h"

enum { kReadOnly = 1, kBadArgument = (int)0xe00002c2 };

@interface IOSurface : NSObject {
 @public
  void* address;
  size_t size;
  uint32_t identifier;
  int locks[2];  // To write, and to read.
}
@end

@implementation IOSurface
- (void)dealloc {
  munmap(address, size);
  standin_count("surfaces", -1);
  [super dealloc];
}
@end

static size_t property(NSDictionary* properties, NSString* key) {
  return [[properties objectForKey:key] unsignedLongLongValue];
}

IOSurfaceRef IOSurfaceCreate(NSDictionary* properties) {
  const size_t row = property(properties, @"IOSurfaceBytesPerRow");
  const size_t size = property(properties, @"IOSurfaceAllocSize");
  const size_t width =
      property(properties, @"IOSurfaceWidth") * property(properties, @"IOSurfaceBytesPerElement");
  const size_t height = property(properties, @"IOSurfaceHeight");
  if (width == 0 || height == 0 || row < width || size < row * height || *standin_fault("surface"))
    return NULL;
  void* address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) return NULL;
  IOSurface* surface = [IOSurface new];
  surface->address = address;
  surface->size = size;
  surface->identifier = standin_count("surfaces made", 1);
  standin_count("surfaces", 1);
  return (IOSurfaceRef)surface;
}

uint32_t IOSurfaceGetID(IOSurfaceRef surface) { return ((IOSurface*)surface)->identifier; }
size_t IOSurfaceGetAllocSize(IOSurfaceRef surface) { return ((IOSurface*)surface)->size; }
void* IOSurfaceGetBaseAddress(IOSurfaceRef surface) { return ((IOSurface*)surface)->address; }

static int add_locks(IOSurfaceRef surface, uint32_t flags, int change) {
  return __atomic_add_fetch(&((IOSurface*)surface)->locks[flags & kReadOnly], change,
                            __ATOMIC_SEQ_CST);
}

int IOSurfaceLock(IOSurfaceRef surface, uint32_t flags, uint32_t* seed) {
  add_locks(surface, flags, 1);
  return 0;
}

// The flags must be those of the lock.
int IOSurfaceUnlock(IOSurfaceRef surface, uint32_t flags, uint32_t* seed) {
  if (add_locks(surface, flags, 0) == 0) return kBadArgument;
  add_locks(surface, flags, -1);
  return 0;
}

bool standin_surface_is_locked(IOSurfaceRef surface) {
  return add_locks(surface, 0, 0) + add_locks(surface, kReadOnly, 0) > 0;
}

void standin_surface_retain(IOSurfaceRef surface) { [(id)surface retain]; }
void standin_surface_release(IOSurfaceRef surface) { [(id)surface release]; }
