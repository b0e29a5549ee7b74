cmake_minimum_required(VERSION 3.19)

set(KLNCC_ZIG_TARGET "" CACHE STRING "Compile with PyPI's Zig, for a target like x86_64-windows-gnu")
if(KLNCC_ZIG_TARGET)
  include(cmake/zig.cmake)
endif()

project(klncc LANGUAGES CXX)
if(MSVC)
  message(FATAL_ERROR "klncc needs the vector types of GCC or Clang, which MSVC lacks. "
                      "Install it from a wheel.")
endif()
if(APPLE AND KLNCC_ZIG_TARGET)
  # Zig's linker crashes on -bundle, and Python loads a shared library just as well.
  set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -shared)
endif()

option(KLNCC_PYTHON "Build the Python module as well as the library" ON)
option(KLNCC_TESTS "Build core_tests, which needs LAPACK and no Python" OFF)
option(KLNCC_WERROR "Treat compiler warnings as errors" OFF)
option(KLNCC_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_compile_options(-Wall -Wextra -Wshadow -fno-math-errno -fno-trapping-math -ffp-contract=fast)
if(KLNCC_WERROR)
  add_compile_options(-Werror)
endif()
if(KLNCC_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -g1 -O1)
  # ASan alone misses an index that is past a vector's size but within its capacity.
  add_compile_definitions(_GLIBCXX_ASSERTIONS KLNCC_SANITIZE)
  add_link_options(-fsanitize=address,undefined)
endif()
include_directories(cpp)

find_package(Threads REQUIRED)
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS cpp/klncc/*.cpp)
# Not an archive, because CMake cannot call the archiver inside Zig.
add_library(klncc OBJECT ${library_sources})
target_link_libraries(klncc PUBLIC Threads::Threads)

if(KLNCC_PYTHON)
  set(PYBIND11_FINDPYTHON ON)
  find_package(pybind11 3 CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${binding_sources})
  target_link_libraries(_core PRIVATE klncc)
  install(TARGETS _core DESTINATION klncc)
endif()

if(KLNCC_TESTS)
  find_package(LAPACK REQUIRED)
  add_executable(core_tests cpp/tests/core_tests.cpp)
  target_link_libraries(core_tests PRIVATE klncc LAPACK::LAPACK)
endif()
