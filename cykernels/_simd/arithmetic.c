/* The functions that compute, for one target and one working type. */
#include "conversions.h"
#include "exp.h"

#include "blocks.h"
#include "subnormals.h"
#include "elementwise.h"
#include "maxima.h"
#include "packing.h"
#include "terms.h"
#include "sums.h"

#include "embedding_bag.h"
#include "softmax.h"
#include "sort.h"
#include "tables.h"
#include "top_k.h"

#include "optim.h"

INSTALL(arithmetic) {
    simd->lanes = LANES;
#include "arithmetic_api.h"
}
