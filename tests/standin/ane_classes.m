// The framework's plain objects: surfaces, requests, models and what a loaded one reports.

#include <string.h>

#include "ane.h"

@implementation _ANEIOSurfaceObject
+ (id)objectWithIOSurface:(IOSurfaceRef)surface {
  if (surface == NULL) return nil;
  _ANEIOSurfaceObject* object = [[self new] autorelease];
  standin_surface_retain(object->surface = surface);
  return object;
}
- (IOSurfaceRef)ioSurface {
  return surface;
}
- (void)dealloc {
  standin_surface_release(surface);
  [super dealloc];
}
@end

@implementation _ANERequest
+ (id)requestWithInputs:(NSArray*)inputs
           inputIndices:(NSArray*)inputIndices
                outputs:(NSArray*)outputs
          outputIndices:(NSArray*)outputIndices
          weightsBuffer:(id)weights
              perfStats:(id)stats
         procedureIndex:(NSNumber*)procedure {
  _ANERequest* request = [[self new] autorelease];
  request->surfaces[0] = [inputs retain];
  request->surfaces[1] = [outputs retain];
  request->indices[0] = [inputIndices retain];
  request->indices[1] = [outputIndices retain];
  request->procedure = [procedure retain];
  return request;
}
- (NSArray*)inputArray {
  return surfaces[0];
}
- (NSArray*)outputArray {
  return surfaces[1];
}
- (NSArray*)inputIndexArray {
  return indices[0];
}
- (NSArray*)outputIndexArray {
  return indices[1];
}
- (BOOL)validate {
  for (int side = 0; side < 2; ++side) {
    const NSUInteger count = [surfaces[side] count];
    if (count < 1 || count > 255 || [indices[side] count] != count) return NO;
    for (NSUInteger i = 0; i < count; ++i) {
      if ([[indices[side] objectAtIndex:i] unsignedIntegerValue] > 254) return NO;
    }
  }
  return [procedure unsignedIntegerValue] <= 128;
}
- (void)dealloc {
  for (int side = 0; side < 2; ++side) {
    [surfaces[side] release];
    [indices[side] release];
  }
  [procedure release];
  [super dealloc];
}
@end

NSString* standin_digest(NSData* data) {
  char digest[65];
  standin_sha256([data bytes], [data length], digest);
  return [NSString stringWithUTF8String:digest];
}

@implementation _ANEModel
// The daemon knows a model by its path and key, not by its content.
+ (id)modelAtURL:(NSURL*)url key:(NSString*)key {
  _ANEModel* model = [[self new] autorelease];
  standin_count("models", 1);
  model->path = [[url path] retain];
  model->identifier = [[NSString alloc]
      initWithFormat:@"%@_%@", standin_digest([model->path dataUsingEncoding:NSUTF8StringEncoding]),
                     key];
  model->key = [key retain];
  model->route = "client";
  return model;
}
- (NSDictionary*)modelAttributes {
  return attributes != nil ? attributes : [NSDictionary dictionary];
}
- (NSURL*)modelURL {
  return [NSURL fileURLWithPath:path];
}
- (NSString*)key {
  return key;
}
// This does not unload the program.
- (void)dealloc {
  standin_count("models", -1);
  [path release];
  [key release];
  [identifier release];
  [attributes release];
  [super dealloc];
}
@end

static NSNumber* number(long long value) { return [NSNumber numberWithLongLong:value]; }

static NSDictionary* describe_port(const struct StandinPort* port, NSString* symbol) {
  const char* fault = standin_fault("ports");
  NSMutableDictionary* tensor = [NSMutableDictionary dictionary];
  [tensor setObject:symbol forKey:@"Name"];
  [tensor setObject:symbol forKey:@"Symbol"];
  [tensor setObject:[NSString stringWithUTF8String:port->type] forKey:@"Type"];
  [tensor setObject:number(strcmp(fault, "depth") == 0 ? 2 : port->depth) forKey:@"Depth"];
  [tensor setObject:number(strcmp(fault, "interleave") == 0 ? 4 : 1) forKey:@"Interleave"];
  NSString* const lengths[] = {@"Batches", @"Channels", @"Height", @"Width"};
  NSString* const strides[] = {@"BatchStride", @"PlaneStride", @"RowStride"};
  for (int axis = 0; axis < 4; ++axis)
    [tensor setObject:number(port->shape[axis]) forKey:lengths[axis]];
  for (int axis = 0; axis < 3; ++axis)
    [tensor setObject:number(port->strides[axis]) forKey:strides[axis]];
  return tensor;
}

NSDictionary* standin_attributes(const struct StandinProgram* program) {
  NSMutableDictionary* status = [NSMutableDictionary dictionaryWithObject:@"main" forKey:@"Name"];
  NSMutableDictionary* procedure =
      [NSMutableDictionary dictionaryWithObject:number(0) forKey:@"ANEFModelProcedureID"];
  NSMutableDictionary* description = [NSMutableDictionary dictionary];
  [description setObject:[NSArray arrayWithObject:procedure] forKey:@"ANEFModelProcedures"];
  [description setObject:[NSDictionary dictionaryWithObject:number(0) forKey:@"main"]
                  forKey:@"kANEFModelProcedureNameToIDMapKey"];
  for (int outputs = 0; outputs < 2; ++outputs) {
    NSMutableArray* symbols = [NSMutableArray array];
    NSMutableArray* indices = [NSMutableArray array];
    NSMutableArray* tensors = [NSMutableArray array];
    for (size_t i = 0; i < standin_port_count(program, outputs); ++i) {
      const struct StandinPort* port = standin_port(program, outputs, i);
      NSString* symbol = [NSString stringWithFormat:outputs ? @"%s@output" : @"%s", port->name];
      [symbols addObject:symbol];
      [indices addObject:number(i)];
      // Backwards: nothing on record ties this list's order to the symbols'.
      [tensors insertObject:describe_port(port, symbol) atIndex:0];
    }
    NSString* side = outputs ? @"Output" : @"Input";
    [status setObject:tensors forKey:[NSString stringWithFormat:@"Live%@List", side]];
    [procedure setObject:indices
                  forKey:[NSString stringWithFormat:@"ANEFModel%@SymbolIndexArray", side]];
    [description setObject:symbols
                    forKey:[NSString stringWithFormat:@"kANEFModel%@SymbolsArrayKey", side]];
  }
  return [NSDictionary dictionaryWithObjectsAndKeys:[NSArray arrayWithObject:status],
                                                    @"NetworkStatusList", description,
                                                    @"ANEFModelDescription", nil];
}

@interface _ANEDeviceInfo : NSObject
@end

@implementation _ANEDeviceInfo
+ (BOOL)isVirtualMachine {
  return strcmp(standin_fault("machine"), "virtual") == 0;
}
+ (BOOL)hasANE {
  return ![self isVirtualMachine];
}
+ (unsigned)numANEs {
  return 1;
}
+ (unsigned)numANECores {
  return 16;
}
+ (int64_t)aneBoardType {
  return 0;
}
+ (NSString*)aneSubType {
  return nil;
}
+ (NSString*)buildVersion {
  return @"stand-in";
}
+ (NSString*)aneArchitectureType {
  return [NSString stringWithUTF8String:standin_architecture()];
}
@end
