// `inspan volume` lists and deletes a project's volumes.
#include "cli/commands/cluster/admin.h"
#include "cli/commands/cluster/cloud_apply.h"
#include "protocol/api/renting.h"

namespace inspan::cli {
namespace {

struct VolumeArgs : CommonArgs {
  std::string name;
  bool yes = false;
};

Result<> list_volumes(Client& client, const VolumeArgs& args) {
  return print_list(client.call(api::kVolumes), args,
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

Result<> remove_volume(Client& client, const VolumeArgs& args) {
  return delete_volume(client, args.name, {.yes = args.yes}).map([](int /*unused*/) {});
}

}  // namespace

flags::Command volume_command() {
  const auto args = std::make_shared<VolumeArgs>();
  return list_group(
      with_client({.name = "volume",
                   .summary = "List and delete a project's cloud volumes",
                   .examples = "`inspan apply -f FILE` creates a volume.\n\nExample:\n  inspan volume delete data",
                   .options = {project_option(*args), json_option(*args)}},
                  args, list_volumes),
      {with_client({.name = "delete",
                    .summary = "Delete a volume and its data",
                    .options = {{"NAME", &args->name, "", "The volume", true},
                                {"-y,--yes", &args->yes, "", "Do not ask for confirmation"},
                                project_option(*args)}},
                   args, remove_volume)});
}

}  // namespace inspan::cli
