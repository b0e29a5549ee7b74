# Compile with the ziglang package of the Python that runs the build. It holds Clang, libc++ and each
# system's headers, and links the C++ library in, so the module needs no library beside it.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import ziglang; print(ziglang.__path__[0])"
  OUTPUT_VARIABLE zig_folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

# Without a target, Zig would use every instruction that the builder's processor has.
set(CMAKE_CXX_COMPILER "${zig_folder}/zig" c++ -target ${KLNCC_ZIG_TARGET})
set(CMAKE_CXX_FLAGS_INIT -g0)
set(CMAKE_MODULE_LINKER_FLAGS_INIT -s)
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
