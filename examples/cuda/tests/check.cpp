// Usage: engine-check [--require-gpu | --shard NUMBER/COUNT]
#include <algorithm>
#include <cstdio>
#include <iterator>
#include <string_view>
#include <vector>

#include "engine.h"

// One test for each size: less than a block of threads, exactly one, and more.
constexpr std::size_t kSizes[] = {1, 255, 256, 100000};

bool passes(std::size_t size, bool require_gpu) {
  std::vector<float> values(size, 3);
  const bool gpu =
      engine::scale(values.data(), size, 2) == engine::Device::kGpu;
  const std::size_t right = std::count(values.begin(), values.end(), 6);

  std::printf("%zu of %zu right on the %s\n", right, size, gpu ? "GPU" : "CPU");
  return right == size && (gpu || !require_gpu);
}

int main(int argc, char** argv) {
  const std::string_view flag = argc > 1 ? argv[1] : "";
  std::size_t shard = 1;
  std::size_t shards = 1;
  if (flag == "--shard" &&
      (argc < 3 || std::sscanf(argv[2], "%zu/%zu", &shard, &shards) != 2 ||
       shard < 1 || shard > shards)) {
    return 2;
  }

  for (auto test = shard - 1; test < std::size(kSizes); test += shards) {
    if (!passes(kSizes[test], flag == "--require-gpu")) return 1;
  }
  return 0;
}
