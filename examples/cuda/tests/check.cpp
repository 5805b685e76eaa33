#include <cstdio>

#include "engine.h"

int main() {
  float values[] = {1, 2, 3};
  const bool gpu = engine::scale(values, 3, 2) == engine::Device::kGpu;
  std::printf("%g %g %g on the %s\n", values[0], values[1], values[2],
              gpu ? "GPU" : "CPU");
  return values[0] == 2 && values[1] == 4 && values[2] == 6 ? 0 : 1;
}
