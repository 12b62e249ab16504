// Codecs for the fields that describe a job's container.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/schema/table.h"
#include "core/model/spec.h"

namespace inspan::config {

extern const Codec<std::string> kImage;
extern const Codec<std::string> kPython;
extern const Codec<std::string> kUser;
extern const Codec<RegistryAuth> kRegistryAuth;
extern const Codec<std::vector<Volume>> kVolumes;

// Validates an image reference. A valid reference is safe to use in the path of a URL.
Result<> check_image(std::string_view image);

}  // namespace inspan::config
