# The programs that check.sh brings to a machine with a real GPU. Like the product's, they need no library but glibc.
function(inspan_gpu_check_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE inspan_base_os ${ARGN})
  target_compile_options(${name} PRIVATE -Werror)
  target_link_options(${name} PRIVATE
    -static-libstdc++ -static-libgcc LINKER:--gc-sections LINKER:--as-needed LINKER:--undefined=arc4random)
endfunction()

inspan_gpu_check_program(cuda-job cuda_job.cpp)
inspan_gpu_check_program(nvml-record nvml_record.cpp inspan_base_json)
inspan_gpu_check_program(share-job share_job.cpp)

# Only by name, so that on a machine with a GPU it gets the real one.
target_link_libraries(share-job PRIVATE -Wl,--push-state,--no-as-needed stand_in_cuda -Wl,--pop-state)
set_target_properties(share-job PROPERTIES SKIP_BUILD_RPATH ON)
