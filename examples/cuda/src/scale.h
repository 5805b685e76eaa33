#pragma once

#include <cstddef>

// Returns false when no GPU could do the work.
bool scale_on_gpu(float* values, std::size_t count, float factor);
