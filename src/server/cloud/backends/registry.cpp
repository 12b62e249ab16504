// The list of the types of backend. Outside its own folder, a type is named only here, and by `inspan import` if it
// converts that type's settings from dstack.
#include "server/cloud/backends/aws/aws.h"
#include "server/cloud/backends/backend_type.h"
#include "server/cloud/backends/command/command.h"
#include "server/cloud/backends/kubernetes/kubernetes.h"
#include "server/cloud/backends/lambda/lambda.h"

namespace inspan::backends {

const Registry& registry() {
  static const Registry all({
      command_type(),
      aws_type(),
      lambda_type(),
      kubernetes_type(),
  });
  return all;
}

}  // namespace inspan::backends
