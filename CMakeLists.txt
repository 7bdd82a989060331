cmake_minimum_required(VERSION 3.18...4.0)
project(daskops LANGUAGES NONE)

if(WIN32)
  message(FATAL_ERROR " daskops does not run on Windows itself: install it in WSL (wsl --install)")
endif()

include(CheckLanguage)
check_language(CXX)
set(advice " daskops needs a C++ compiler: install g++ 12 or later, or clang++ 16 or later")
if(NOT CMAKE_CXX_COMPILER)
  unset(CMAKE_CXX_COMPILER CACHE)
  message(FATAL_ERROR "${advice}")
endif()
enable_language(CXX)
if((CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
   OR (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16))
  message(FATAL_ERROR "${advice}")
elseif(CMAKE_CXX_COMPILER_ID STREQUAL "AppleClang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR " daskops needs the compiler of Xcode 16 or later")
endif()

option(DASKOPS_SANITIZE "Check memory accesses and undefined behaviour at run time" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

file(GLOB loops CONFIGURE_DEPENDS core/kernels/*.cpp core/parquet/*.cpp)
file(GLOB bindings CONFIGURE_DEPENDS core/python/*.cpp)

# Symbols stay in the build folder, for profiles, and are stripped when it is installed.
nanobind_add_module(_core STABLE_ABI NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${loops} ${bindings})
target_include_directories(_core PRIVATE core)
# Results must not depend on the processor, so no multiplication is fused with an addition.
target_compile_options(_core PRIVATE -ffp-contract=off -fno-math-errno -Wall -Wno-psabi)
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")  # Apple's too; core/support/processor.hpp says why
  set_source_files_properties(${loops} PROPERTIES COMPILE_OPTIONS "-mllvm;-inline-threshold=5000")
endif()

if(DASKOPS_SANITIZE)
  set(checks -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(_core PRIVATE ${checks} -O0 -g1 -UNDEBUG -D_GLIBCXX_ASSERTIONS)
  target_link_options(_core PRIVATE ${checks})
else()  # the bindings hold no loops, and this halves the time to compile them
  set_source_files_properties(${bindings} PROPERTIES COMPILE_OPTIONS -O1)
endif()

install(TARGETS _core LIBRARY DESTINATION daskops)
