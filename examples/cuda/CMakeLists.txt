cmake_minimum_required(VERSION 3.24)
project(engine LANGUAGES CXX CUDA)

find_package(tinymath CONFIG REQUIRED)

# The package is one flat folder, so each binary looks for its libraries beside itself.
set(CMAKE_INSTALL_RPATH "$ORIGIN")
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_WINDOWS_EXPORT_ALL_SYMBOLS ON)

add_library(engine SHARED src/engine.cpp src/scale.cu)
target_include_directories(engine PUBLIC include)
target_compile_features(engine PUBLIC cxx_std_17)
target_link_libraries(engine PRIVATE tinymath::tinymath)

add_executable(engine-check tests/check.cpp)
target_link_libraries(engine-check PRIVATE engine)
