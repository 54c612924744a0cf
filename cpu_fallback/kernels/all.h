// Every kernel, for the instruction set whose file includes this one.

#pragma once

// clang-format off
#include "vectors.h"
#include "request.h"
#include "lists.h"
#include "space.h"
#include "tree_build.h"
#include "tree_search.h"
#include "products.h"
#include "table.h"
#include "sums.h"
#include "sparse.h"
#include "blend.h"
#include "cluster.h"
#include "centres.h"
#include "stumps.h"
#include "draws.h"
// clang-format on
