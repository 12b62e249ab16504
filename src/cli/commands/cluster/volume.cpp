// `inspan volume` lists and deletes a project's volumes.
#include "cli/commands/cluster/admin.h"
#include "cli/commands/cluster/cloud_apply.h"
#include "protocol/api/renting.h"

namespace inspan::cli {
namespace {

struct Given : Common {
  std::string name;
  bool yes = false;
};

Result<> list(Client& client, const Given& given) {
  return print_list(client.call(api::kVolumes), given,
                    {{"NAME"}, {"BACKEND"}, {"SIZE"}, {"STATUS"}, {"NODE"}, {"CREATED"}, {"ERROR", Fit::wrap}},
                    [](const api::VolumeView& volume) -> std::vector<Cell> {
                      return {volume.name,
                              place_of({volume.backend, volume.region, volume.availability_zone.value_or("")}),
                              size_text(volume.size_bytes),
                              std::string(name_of(volume.status)),
                              volume.node.value_or(""),
                              ago(volume.created_at),
                              volume.error.value_or("")};
                    });
}

Result<> remove(Client& client, const Given& given) {
  return delete_volume(client, given.name, {.yes = given.yes}).map([](int /*unused*/) {});
}

}  // namespace

flags::Command volume_command() {
  const auto given = std::make_shared<Given>();
  return listing(connected({.name = "volume",
                            .summary = "List and delete the project's volumes",
                            .examples = "`inspan apply -f FILE` makes one.\n\nExample:\n  inspan volume delete data",
                            .options = {project_option(*given), json_option(*given)}},
                           given, list),
                 {connected({.name = "delete",
                             .summary = "Delete a volume and its data",
                             .options = {{"NAME", &given->name, "", "The volume", true},
                                         {"-y,--yes", &given->yes, "", "Do not ask"},
                                         project_option(*given)}},
                            given, remove)});
}

}  // namespace inspan::cli
