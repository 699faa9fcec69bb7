cmake_minimum_required(VERSION 3.18)
project(graphbuild LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# Each folder builds one private extension module, graphbuild.native._<folder>.
set(GRAPHBUILD_MODULES io cpu graph export CACHE STRING "Extension modules to build")
foreach(module IN LISTS GRAPHBUILD_MODULES)
  add_subdirectory(csrc/${module})
  target_include_directories(_${module} PRIVATE csrc)
  target_compile_options(_${module} PRIVATE -Wall -Wextra)
  install(TARGETS _${module} LIBRARY DESTINATION graphbuild/native)
endforeach()

# The CUDA kernels ship as source, and NVRTC compiles them on first use.
install(DIRECTORY csrc/cuda/ DESTINATION graphbuild/backends/cuda/kernels)
