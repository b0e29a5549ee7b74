// Polars, like all that Rust compiles, draws random bytes from a library that wine 8 lacks.
unsigned char SystemFunction036(void* bytes, unsigned long count);  // RtlGenRandom

__declspec(dllexport) int ProcessPrng(void* bytes, unsigned long long count) {
  return SystemFunction036(bytes, (unsigned long)count);
}
