#pragma once

#include <cstddef>

namespace engine {

enum class Device { kCpu, kGpu };

// Multiplies each value by `factor`, on a GPU if there is one, and says where
// it ran.
Device scale(float* values, std::size_t count, float factor);

}  // namespace engine
