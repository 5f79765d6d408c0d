# A contracted multiply and add rounds once where the source rounds twice, so the bits of a run
# would depend on the compiler. Dropping errno and traps changes no value, and lets loops vectorize.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno;-fno-trapping-math>")
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--ftz=false;-Xcompiler=-ffp-contract=off>")
if(CMAKE_CXX_FLAGS MATCHES "-Ofast|-ffast-math|-funsafe-math|-ffinite-math")
  message(FATAL_ERROR "ringfault needs IEEE arithmetic: remove fast-math from CMAKE_CXX_FLAGS")
endif()

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>")
# GCC 12 reports overlaps inside std::string that cannot happen.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>)
if(RINGFAULT_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>)
endif()

if(NOT RINGFAULT_SANITIZE)
  # The Python module keeps only the functions that it calls.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffunction-sections;-fdata-sections>")
endif()

if(RINGFAULT_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

if(RINGFAULT_SANITIZE_THREADS)
  add_compile_options(-fsanitize=thread)
  # GCC warns that ThreadSanitizer ignores Asio's fences. Asio also takes locks, which it does see.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-tsan>)
  add_compile_definitions(RINGFAULT_SANITIZE)
  add_link_options(-fsanitize=thread)
elseif(RINGFAULT_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  # These test every use of a pointer, nearly double the build, and mostly repeat ASan.
  add_compile_options(-fno-sanitize=null,vptr,alignment,pointer-overflow,object-size)
  add_compile_definitions(_GLIBCXX_ASSERTIONS RINGFAULT_SANITIZE)
  add_link_options(-fsanitize=address,undefined)
endif()
