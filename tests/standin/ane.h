#pragma once

// AppleNeuralEngine's classes, with the types of the public class dumps.

#import <Foundation/Foundation.h>

#include "core.h"
#include "io_surface.h"

@interface _ANEIOSurfaceObject : NSObject {
 @public
  IOSurfaceRef surface;
}
@end

@interface _ANERequest : NSObject {
 @public
  NSArray* surfaces[2];  // Inputs, then outputs.
  NSArray* indices[2];
  NSNumber* procedure;
}
- (BOOL)validate;
@end

@interface _ANEModel : NSObject {
 @public
  NSString* path;
  NSString* key;
  NSString* identifier;
  const char* route;  // Whose faults apply.
  struct StandinProgram* program;
  NSDictionary* attributes;
}
+ (id)modelAtURL:(NSURL*)url key:(NSString*)key;
- (NSDictionary*)modelAttributes;
- (NSString*)key;
@end

@interface _ANEClient : NSObject
+ (id)sharedConnection;
- (BOOL)compiledModelExistsFor:(_ANEModel*)model;
- (void)purgeCompiledModel:(_ANEModel*)model;
- (BOOL)compileModel:(_ANEModel*)model
             options:(NSDictionary*)options
                 qos:(unsigned)qos
               error:(NSError**)error;
- (BOOL)loadModel:(_ANEModel*)model
          options:(NSDictionary*)options
              qos:(unsigned)qos
            error:(NSError**)error;
- (BOOL)unloadModel:(_ANEModel*)model
            options:(NSDictionary*)options
                qos:(unsigned)qos
              error:(NSError**)error;
- (BOOL)evaluateWithModel:(_ANEModel*)model
                  options:(NSDictionary*)options
                  request:(_ANERequest*)request
                      qos:(unsigned)qos
                    error:(NSError**)error;
@end

NSString* standin_digest(NSData* data);
NSDictionary* standin_attributes(const struct StandinProgram* program);
