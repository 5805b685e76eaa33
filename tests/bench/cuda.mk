# The gates of examples/cuda, as a careful engineer would write them for make: only the hooks run every time.
export CMAKE_GENERATOR = Ninja
export CMAKE_BUILD_TYPE = Release

.PHONY: all lint
all: lint dist/engine.tar.gz

lint:
	prek run --all-files

build/deps.done: $(shell find third-party -type f)
	cmake -S third-party/tinymath -B build/third-party --install-prefix '$(CURDIR)/build/deps'
	cmake --build build/third-party --target install
	touch $@

build/tested: build/deps.done CMakeLists.txt $(shell find include src tests -type f)
	cmake -S . -B build/main -DCMAKE_PREFIX_PATH='$(CURDIR)/build/deps' -DCMAKE_CUDA_ARCHITECTURES='80-real;86-real;89-real'
	cmake --build build/main
	LD_LIBRARY_PATH='$(CURDIR)/build/deps/lib' build/main/engine-check --shard 1/2
	LD_LIBRARY_PATH='$(CURDIR)/build/deps/lib' build/main/engine-check --shard 2/2
	touch $@

dist/engine.tar.gz: build/tested
	rm -rf build/stage && mkdir -p build/stage/engine dist
	cp -r build/main/libengine.so build/main/engine-check build/deps/lib/libtinymath.so include build/stage/engine
	tar -I pigz -cf $@ -C build/stage engine && sha256sum $@ >$@.sha256
