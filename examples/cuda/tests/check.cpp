#include <cstdio>
#include <string_view>

#include "engine.h"

int main(int argc, char** argv) {
  const bool require_gpu = argc > 1 && std::string_view(argv[1]) == "--require-gpu";
  float values[] = {1, 2, 3};
  const bool gpu = engine::scale(values, 3, 2) == engine::Device::kGpu;
  std::printf("%g %g %g on the %s\n", values[0], values[1], values[2],
              gpu ? "GPU" : "CPU");
  if (require_gpu && !gpu) return 1;
  return values[0] == 2 && values[1] == 4 && values[2] == 6 ? 0 : 1;
}
