// Only what sharing a buffer takes. There is no GPU behind it.

#import <Foundation/NSArray.h>
#include <unistd.h>

#include "core.h"

@interface StandinMetalBuffer : NSObject {
 @public
  void* bytes;
}
@end

@implementation StandinMetalBuffer
- (void*)contents {
  return bytes;
}
- (void)dealloc {
  standin_count("metal buffers", -1);
  [super dealloc];
}
@end

@interface StandinMetalDevice : NSObject
@end

@implementation StandinMetalDevice
// Metal takes only whole pages, in the shared storage mode.
- (id)newBufferWithBytesNoCopy:(void*)bytes
                        length:(NSUInteger)length
                       options:(NSUInteger)options
                   deallocator:(id)deallocator {
  if (((uintptr_t)bytes | length) % getpagesize() != 0 || length == 0 || options != 0) return nil;
  StandinMetalBuffer* buffer = [StandinMetalBuffer new];
  buffer->bytes = bytes;
  standin_count("metal buffers", 1);
  return buffer;
}
@end

NSArray* MTLCopyAllDevices(void) {
  return [[NSArray alloc] initWithObjects:[[StandinMetalDevice new] autorelease], nil];
}
