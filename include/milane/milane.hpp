#pragma once

// The whole C++ interface.

#include "milane/bench.h"
#include "milane/buffer.h"
#include "milane/builder.h"
#include "milane/check.h"
#include "milane/compare.h"
#include "milane/compile.h"
#include "milane/diagnostic.h"
#include "milane/error.h"
#include "milane/estimate.h"
#include "milane/grad.h"
#include "milane/inspect.h"
#include "milane/limits.h"
#include "milane/model.h"
#include "milane/optimizer.h"
#include "milane/port.h"
#include "milane/program.h"
#include "milane/run.h"
#include "milane/tensor.h"
#include "milane/train.h"
#include "milane/version.h"
