#include <cuda_runtime.h>

#include "scale.h"

__global__ void scale_kernel(float* values, std::size_t count, float factor) {
  const std::size_t index = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < count) values[index] *= factor;
}

bool scale_on_gpu(float* values, std::size_t count, float factor) {
  const std::size_t bytes = count * sizeof(float);
  float* device = nullptr;
  if (cudaMalloc(&device, bytes) != cudaSuccess) return false;
  cudaMemcpy(device, values, bytes, cudaMemcpyHostToDevice);
  const unsigned blocks = static_cast<unsigned>((count + 255) / 256);
  scale_kernel<<<blocks, 256>>>(device, count, factor);
  const bool done =
      cudaGetLastError() == cudaSuccess &&
      cudaMemcpy(values, device, bytes, cudaMemcpyDeviceToHost) == cudaSuccess;
  cudaFree(device);
  return done;
}
