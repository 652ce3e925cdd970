#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct __IOSurface* IOSurfaceRef;

size_t IOSurfaceGetAllocSize(IOSurfaceRef surface);
void* IOSurfaceGetBaseAddress(IOSurfaceRef surface);

// For the other stand-ins only.
bool standin_surface_is_locked(IOSurfaceRef surface);
void standin_surface_retain(IOSurfaceRef surface);
void standin_surface_release(IOSurfaceRef surface);
