// GNUstep is the Foundation and brings the runtime. This adds the little that we use of Core
// Foundation, whose objects are Objective-C ones here as on a Mac.

#import <Foundation/NSObject.h>

const void* CFRetain(const void* object) { return [(id)object retain]; }

void CFRelease(const void* object) {
  if (object == NULL) abort();
  [(id)object release];
}
