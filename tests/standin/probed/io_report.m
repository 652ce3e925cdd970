// IOReport, with the channels on record for an M1. The counts are made up, and grow with each
// sample and not with time, so that tests can be exact: the nth sample holds n * n steps, and the
// nth reading 2n - 1.

#import <Foundation/Foundation.h>
#include <string.h>

#include "../core.h"

enum { kSimple = 1, kStates = 2, kHistogram = 3 };

static const struct Definition {
  NSString *group, *subgroup, *name, *unit;
  uint8_t format;
  int64_t step;
} kChannels[] = {
    {@"Energy Model", nil, @"ANE0", @"mJ      ", kSimple, 500},
    {@"Energy Model", nil, @"CPU Energy", @"uJ", kSimple, 2000000},
    {@"Energy Model", nil, @"GPU Energy", @"nJ", kSimple, 250000000},
    {@"Energy Model", nil, @"ISP", @"mJ", kSimple, 1},
    {@"AMC Stats", @"Perf Counters", @"ANE0 RD", @"B", kSimple, 3000000},
    {@"AMC Stats", @"Perf Counters", @"ANE0 WR", @"B", kSimple, 1000000},
    {@"AMC Stats", @"Perf Counters", @"PLANE0 RD", @"B", kSimple, 1},
    {@"SoC Stats", @"Cluster Power States", @"ANE0", @"24Mticks", kStates, 24000},
    {@"SoC Stats", @"Events", @"SOC0_ANE_F1", @"", kSimple, 7},
    {@"SoC Stats", @"Events", @"ANE_THROTTLE_SW_TRIG", @"", kSimple, 0},
    {@"SoC Stats", @"Events", @"ANE0_LATENCY", @"", kHistogram, 1},
};

@interface StandinChannel : NSObject {
 @public
  const struct Definition* definition;
  int64_t count;
}
@end
@implementation StandinChannel
@end

@interface StandinSubscription : NSObject {
 @public
  int64_t samples;
}
@end
@implementation StandinSubscription
@end

static NSString* const kList = @"IOReportChannels";

static void add_channel(NSMutableArray* list, const struct Definition* definition, int64_t count) {
  StandinChannel* channel = [[StandinChannel new] autorelease];
  channel->definition = definition;
  channel->count = count;
  [list addObject:channel];
}

static id new_report(NSArray* list) {
  return [[NSDictionary alloc] initWithObjectsAndKeys:list, kList, nil];
}

id IOReportCopyAllChannels(uint64_t a, uint64_t b) {
  if (a != 0 || b != 0) abort();
  NSMutableArray* list = [NSMutableArray array];
  for (size_t i = 0; i < sizeof kChannels / sizeof *kChannels; ++i)
    add_channel(list, &kChannels[i], 0);
  return new_report(list);
}

id IOReportCreateSubscription(void* a, id channels, id* subscribed, uint64_t b, void* c) {
  if (a != NULL || b != 0 || c != NULL || ![channels isKindOfClass:[NSMutableDictionary class]])
    abort();
  if (*standin_step_fault("ioreport", "subscribe") != 0) return nil;
  *subscribed = [channels mutableCopy];
  return [StandinSubscription new];
}

// With the fault `sample=frozen`, energy stands still, as is reported of macOS 27.
id IOReportCreateSamples(StandinSubscription* subscription, NSDictionary* channels, void* a) {
  if (a != NULL || ![subscription isKindOfClass:[StandinSubscription class]]) abort();
  const BOOL is_frozen = strcmp(standin_step_fault("ioreport", "sample"), "frozen") == 0;
  const int64_t n = subscription->samples++;
  NSMutableArray* list = [NSMutableArray array];
  for (StandinChannel* channel in [channels objectForKey:kList]) {
    const BOOL is_still = is_frozen && [channel->definition->group isEqual:@"Energy Model"];
    add_channel(list, channel->definition,
                1234 + (is_still ? 0 : n * n * channel->definition->step));
  }
  return new_report(list);
}

id IOReportCreateSamplesDelta(NSDictionary* before, NSDictionary* after, void* a) {
  if (a != NULL) abort();
  NSMutableArray* list = [NSMutableArray array];
  for (StandinChannel* now in [after objectForKey:kList]) {
    StandinChannel* then = [[before objectForKey:kList] objectAtIndex:[list count]];
    add_channel(list, now->definition, now->count - then->count);
  }
  return new_report(list);
}

id IOReportChannelGetGroup(StandinChannel* c) { return c->definition->group; }
id IOReportChannelGetSubGroup(StandinChannel* c) { return c->definition->subgroup; }
id IOReportChannelGetChannelName(StandinChannel* c) { return c->definition->name; }
id IOReportChannelGetUnitLabel(StandinChannel* c) { return c->definition->unit; }
uint8_t IOReportChannelGetFormat(StandinChannel* c) { return c->definition->format; }

int64_t IOReportSimpleGetIntegerValue(StandinChannel* c, int32_t index) {
  if (c->definition->format != kSimple || index != 0) abort();
  return c->count;
}

int32_t IOReportStateGetCount(StandinChannel* c) {
  if (c->definition->format != kStates) abort();
  return 2;
}

id IOReportStateGetNameForIndex(StandinChannel* c, int32_t index) {
  if (index < 0 || index >= IOReportStateGetCount(c)) abort();
  return index == 0 ? @"INACT" : @"ACT";
}

// Active for three quarters of the time.
int64_t IOReportStateGetResidency(StandinChannel* c, int32_t index) {
  if (index < 0 || index >= IOReportStateGetCount(c)) abort();
  return c->count * (index == 0 ? 1 : 3) / 4;
}
