nanobind_add_module(_cpu NOMINSIZE module.cpp codes.cpp join.cpp filter.cpp scorer.cpp dispatch.cpp
                    isa_portable.cpp)

# Only these files may use newer instructions; dispatch.cpp asks the processor before calling them.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(_cpu PRIVATE isa_avx2.cpp isa_avx512bw.cpp isa_avx512.cpp)
  set_source_files_properties(isa_avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mbmi;-mpopcnt")
  set(avx512 "-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mfma;-mbmi;-mpopcnt;$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-uninitialized>")
  set_source_files_properties(isa_avx512bw.cpp PROPERTIES COMPILE_OPTIONS "${avx512}")
  set_source_files_properties(isa_avx512.cpp PROPERTIES COMPILE_OPTIONS "${avx512};-mavx512vnni")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_sources(_cpu PRIVATE isa_neon.cpp)
  set_source_files_properties(isa_neon.cpp PROPERTIES COMPILE_OPTIONS "-march=armv8.2-a+dotprod")
endif()
target_compile_options(_cpu PRIVATE -ffp-contract=fast -fno-math-errno)
