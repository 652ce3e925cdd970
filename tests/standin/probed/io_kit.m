// IOKit's registry, with one engine. It aborts on a stale handle, and at exit if one is still held.

#import <Foundation/Foundation.h>
#include <string.h>

#include "../core.h"

enum { kIterator = 1, kService = 2, kHandles };
static int references[kHandles];
static int services_left;

static void require_handle(uint32_t handle) {
  if (handle == 0 || handle >= kHandles || references[handle] == 0) abort();
}

__attribute__((destructor)) static void check_released(void) {
  if (references[kIterator] != 0 || references[kService] != 0) abort();
}

id IOServiceMatching(const char* name) {
  return [[NSMutableDictionary alloc]
      initWithObjectsAndKeys:[NSString stringWithUTF8String:name], @"IOProviderClass", nil];
}

// The fault `registry` gives the service's class, if it is not H11ANEIn.
int32_t IOServiceGetMatchingServices(uint32_t port, NSDictionary* matching, uint32_t* iterator) {
  const char* fault = standin_step_fault("iokit", "registry");
  const char* wanted = [[matching objectForKey:@"IOProviderClass"] UTF8String];
  if (port != 0 || wanted == NULL) abort();
  services_left = strcmp(wanted, *fault != 0 ? fault : "H11ANEIn") == 0;
  [matching release];
  ++references[*iterator = kIterator];
  return 0;
}

uint32_t IOIteratorNext(uint32_t iterator) {
  require_handle(iterator);
  if (services_left-- <= 0) return 0;
  ++references[kService];
  return kService;
}

int32_t IOObjectRelease(uint32_t object) {
  require_handle(object);
  --references[object];
  return 0;
}

id IORegistryEntryCreateCFProperty(uint32_t entry, NSString* key, void* allocator,
                                   uint32_t options) {
  require_handle(entry);
  if (allocator != NULL || options != 0) abort();
  if (![key isEqual:@"DeviceProperties"]) return nil;
  return [[NSDictionary alloc]
      initWithObjectsAndKeys:[NSNumber numberWithInt:1], @"ANEDevicePropertyNumANEs",
                             [NSNumber numberWithInt:16], @"ANEDevicePropertyNumANECores",
                             [NSNumber numberWithInt:96], @"ANEDevicePropertyANEHWBoardType",
                             [NSString stringWithUTF8String:standin_architecture()],
                             @"ANEDevicePropertyTypeANEArchitectureTypeStr", nil];
}
