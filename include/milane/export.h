#pragma once

/// Marks the public surface. Everything else is hidden in the shared library.
#define MILANE_API __attribute__((visibility("default")))
