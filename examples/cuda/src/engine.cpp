#include "engine.h"

#include <tinymath.h>

#include "scale.h"

engine::Device engine::scale(float* values, std::size_t count, float factor) {
  if (scale_on_gpu(values, count, factor)) return Device::kGpu;
  tinymath::scale(values, count, factor);
  return Device::kCpu;
}
