#pragma once

// The library hides its symbols by default. This marks the ones that programs link to.
#define BULKHEAD_API __attribute__((visibility("default")))
