# The kubelet's gRPC services, generated from src/kube/plugin. gRPC is shared, and only in inspan-kube.
find_package(PkgConfig REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++ protobuf)
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

set(protos ${PROJECT_SOURCE_DIR}/src/kube/plugin)
set(generated ${PROJECT_BINARY_DIR}/kubelet)
file(MAKE_DIRECTORY ${generated})
add_library(kubelet_services STATIC)
foreach(name kubelet pod_resources)
  set(files ${name}.pb.cc ${name}.pb.h ${name}.grpc.pb.cc ${name}.grpc.pb.h)
  list(TRANSFORM files PREPEND ${generated}/)
  add_custom_command(OUTPUT ${files} DEPENDS ${protos}/${name}.proto
    COMMAND ${PROTOC} -I ${protos} --cpp_out=${generated} --grpc_out=${generated}
      --plugin=protoc-gen-grpc=${GRPC_PLUGIN} ${name}.proto)
  target_sources(kubelet_services PRIVATE ${files})
endforeach()
target_compile_options(kubelet_services PRIVATE -O0)
target_include_directories(kubelet_services SYSTEM PUBLIC ${generated})
target_link_libraries(kubelet_services PUBLIC PkgConfig::GRPC PRIVATE inspan_hardening)
